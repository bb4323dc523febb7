package embedded

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const childDirVariable = "EMBEDDED_TEST_DIR"

// TestMain doubles as a broker process that a test can kill.
func TestMain(m *testing.M) {
	if dir := os.Getenv(childDirVariable); dir != "" {
		b, err := Start(Config{DataDir: dir, Topics: map[string]int32{"t": 1}})
		if err != nil {
			panic(err)
		}
		fmt.Println(b.Addr())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t *testing.T, cfg Config) *Broker {
	b := must(Start(cfg))
	t.Cleanup(b.Close)
	return b
}

func dial(t *testing.T, addr string) *kgo.Client {
	client := must(kgo.NewClient(kgo.SeedBrokers(addr)))
	t.Cleanup(client.Close)
	return client
}

func TestBrokersListenOnLoopbackByDefault(t *testing.T) {
	addrs := start(t, Config{Brokers: 3}).Addrs()
	if len(addrs) != 3 || strings.Count(strings.Join(addrs, " "), "127.0.0.1:") != 3 {
		t.Errorf("addresses: %v", addrs)
	}
}

func TestAdvertisedHostReachesClients(t *testing.T) {
	b := start(t, Config{Advertise: "localhost"})
	brokers := must(kadm.NewClient(dial(t, b.Addr())).ListBrokers(t.Context()))
	if brokers[0].Host != "localhost" {
		t.Errorf("advertised host: %q", brokers[0].Host)
	}
}

func TestLongMetadataRefusesOnlyItsPartition(t *testing.T) {
	for configured, limit := range map[int]int{0: 4096, 64: 64} {
		b := start(t, Config{MetadataLimit: configured, Topics: map[string]int32{"t": 3}})
		admin := kadm.NewClient(dial(t, b.Addr()))
		var offsets kadm.Offsets
		for p, metadata := range []string{strings.Repeat("x", limit), strings.Repeat("x", limit+1), strings.Repeat("é", limit)} {
			offsets.Add(kadm.Offset{Topic: "t", Partition: int32(p), At: 7, LeaderEpoch: -1, Metadata: metadata})
		}
		for range 2 {
			got := must(admin.CommitOffsets(t.Context(), "g", offsets))["t"]
			if got[0].Err != nil || !errors.Is(got[1].Err, kerr.OffsetMetadataTooLarge) || got[2].Err != nil {
				t.Errorf("limit %d: errors %v, %v, %v", limit, got[0].Err, got[1].Err, got[2].Err)
			}
		}
		stored := must(admin.FetchOffsets(t.Context(), "g"))["t"]
		if _, refusedIsStored := stored[1]; refusedIsStored || stored[0].At != 7 || stored[2].At != 7 {
			t.Errorf("limit %d: stored %v", limit, stored)
		}
		offsets = kadm.Offsets{}
		offsets.AddOffset("t", 1, 8, -1)
		if err := admin.CommitAllOffsets(t.Context(), "g", offsets); err != nil {
			t.Errorf("a short commit after a refusal: %v", err)
		}
	}
}

func TestDataSurvivesAKilledProcessWhichHeldTheLock(t *testing.T) {
	dir := t.TempDir()
	child := exec.CommandContext(t.Context(), must(os.Executable()))
	child.Env = append(os.Environ(), childDirVariable+"="+dir)
	defer must(child.StdinPipe()).Close()
	stdout := bufio.NewReader(must(child.StdoutPipe()))
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	client := dial(t, strings.TrimSpace(must(stdout.ReadString('\n'))))
	must(client.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}, &kgo.Record{Topic: "t"}).First())
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: "t", At: 1, LeaderEpoch: -1, Metadata: "kept"})
	must(kadm.NewClient(client).CommitOffsets(t.Context(), "g", offsets))

	if _, err := Start(Config{DataDir: dir}); !errors.Is(err, errLocked) {
		t.Fatalf("a second broker on the directory: %v", err)
	}
	_ = child.Process.Kill()
	_ = child.Wait()

	b := start(t, Config{DataDir: dir, Topics: map[string]int32{"t": 5, "added": 2}})
	admin := kadm.NewClient(dial(t, b.Addr()))
	ends := must(admin.ListEndOffsets(t.Context()))
	if len(ends["t"]) != 1 || ends["t"][0].Offset != 2 || len(ends["added"]) != 2 {
		t.Errorf("end offsets: %v", ends)
	}
	if got := must(admin.FetchOffsets(t.Context(), "g"))["t"][0]; got.At != 1 || got.Metadata != "kept" {
		t.Errorf("commit: %+v", got)
	}
}

func TestAFailedStartReleasesTheDirectory(t *testing.T) {
	dir := t.TempDir()
	if _, err := Start(Config{DataDir: dir, Listen: start(t, Config{}).Addr()}); err == nil {
		t.Fatal("two brokers share a port")
	}
	start(t, Config{DataDir: dir})
}
