package consolecmd_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/spout/spout/internal/cli/clitest"
	"github.com/spout/spout/internal/cli/consolecmd"
	"github.com/spout/spout/internal/embedded"
)

func TestUnsafeSettingsAreRefusedBeforeListening(t *testing.T) {
	cli := clitest.New(t, consolecmd.New)
	cli.StartBroker(embedded.Config{})
	for flags, want := range map[string]string{
		"--listen 0.0.0.0:0":         "needs a token",
		"--listen [::]:0":            "needs a token",
		"--allow-host tools.example": "needs a token",
		"--allow-host *.example":     "no scheme, port or wildcard",
		"--listen here":              "not a port",
		"--token-file absent":        "--token-file",
		"--tls-cert cert.pem":        "give both",
		"--interval 1ms":             "--interval",
		"--dlq a/b":                  "a/b",
	} {
		cli.Fails(2, want, append([]string{"console"}, strings.Fields(flags)...)...)
	}
	cli.Env["SPOUT_CONSOLE_TOKEN"] = "short"
	cli.Fails(2, "16 to 512", "console")
}

func TestItIsOnLoopbackAndReadOnlyUnlessTold(t *testing.T) {
	const token = "0123456789abcdef"
	cli := clitest.New(t, consolecmd.New)
	cli.StartBroker(embedded.Config{})
	cli.Env["SPOUT_CONSOLE_TOKEN"], cli.Env["SPOUT_OPS_TOPIC"] = token, "spout-ops"
	console := cli.Start(strings.NewReader(""), "console", "--listen", "0", "--json")
	var announced struct{ URL string }
	if err := json.Unmarshal([]byte(console.Await("read-only").Stdout), &announced); err != nil || !strings.HasPrefix(announced.URL, "http://127.0.0.1:") {
		t.Fatal(announced, err)
	}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, announced.URL+"api/v1/console", nil)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var settings struct {
		AllowWrites bool   `json:"allow_writes"`
		OpsTopic    string `json:"ops_topic"`
	}
	if err := json.NewDecoder(response.Body).Decode(&settings); err != nil || settings.AllowWrites || settings.OpsTopic != "spout-ops" {
		t.Errorf("got %+v, %v", settings, err)
	}
	if res := console.Stop(); res.Code != 0 || strings.Contains(res.Stdout+res.Stderr, token) {
		t.Errorf("got %+v", res)
	}
}
