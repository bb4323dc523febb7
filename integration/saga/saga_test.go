// Package saga tests sagas on real Kafka and PostgreSQL.
package saga

import (
	"crypto/rand"
	"database/sql"
	"strings"
	"testing"

	"github.com/spout/spout/integration/internal/harness"
	"github.com/spout/spout/integration/internal/services"
	"github.com/spout/spout/internal/sagatest"
)

func TestMain(m *testing.M) { harness.Main(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, server *services.Server) *sql.DB {
	db, err := sql.Open("pgx", server.URL)
	check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func TestOnPostgres(t *testing.T) {
	server := services.Postgres(t)
	admin := connect(t, server)
	sagatest.Run(t, harness.Shared(t).Brokers, func(t *testing.T) string {
		schema := "s" + strings.ToLower(rand.Text())
		_, err := admin.Exec(`CREATE SCHEMA ` + schema)
		check(t, err)
		return server.URL + "&search_path=" + schema
	})
}
