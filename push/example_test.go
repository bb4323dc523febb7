package push_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/spout/spout/push"
	"github.com/spout/spout/spouttest"
)

func Example() {
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Printf("offset %s, key %s: %s\n", r.Header.Get("Spout-Offset"), r.Header.Get("Spout-Key"), body)
	}))
	defer service.Close()
	broker := spouttest.NewStandalone()
	defer broker.Close()
	broker.Produce("orders", "ada", "tea", "kettle")

	handler, err := push.NewEndpoint(push.EndpointOptions{URL: service.URL, Group: "billing"})
	if err != nil {
		log.Panic(err)
	}
	defer handler.Close()
	broker.Run(broker.Config("billing", "orders"), handler)
	// Output:
	// offset 0, key ada: tea
	// offset 1, key ada: kettle
}
