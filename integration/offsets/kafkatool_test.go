package offsets_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/spout/spout/integration/internal/harness"
)

func TestAgreesWithKafkasTools(t *testing.T) {
	k := newKafka(t)
	java := startJavaTools(t, k)
	t.Run("resets", func(t *testing.T) { testResets(t, k, java) })
	t.Run("exports", func(t *testing.T) { testExports(t, k, java) })
	t.Run("columns", func(t *testing.T) { testColumns(t, k, java) })
	t.Run("formatters", func(t *testing.T) { testFormatters(t, k, java) })
}

// resetTopic has a record an hour from base on. Partition 0 holds offsets 3 to
// 9, partition 1 holds 0 to 3, and partition 2 is empty.
func resetTopic(t *testing.T, k kafka, base time.Time) string {
	topic := k.Topic(t, 3, "retention.ms=-1")
	var records []*kgo.Record
	for partition, n := range []int{10, 4} {
		for i := range n {
			records = append(records, &kgo.Record{Topic: topic, Partition: int32(partition), Timestamp: base.Add(time.Duration(i) * time.Hour)})
		}
	}
	k.produce(t, records...)
	var cut kadm.Offsets
	cut.AddOffset(topic, 0, 3, -1)
	if deleted, err := k.admin.DeleteRecords(harness.Context(t), cut); err != nil || deleted.Error() != nil {
		t.Fatal(err, deleted.Error())
	}
	return topic
}

func testResets(t *testing.T, k kafka, java *javaTools) {
	base := time.Now().UTC().Truncate(time.Second).Add(-10 * time.Hour)
	topic := resetTopic(t, k, base)
	at := func(hours float64) time.Time { return base.Add(time.Duration(hours * float64(time.Hour))) }
	const noZone, zoned = "2006-01-02T15:04:05.000", "2006-01-02T15:04:05.000Z07:00"
	usual, none := []int64{5, 2, 0}, []int64{-1, -1, -1}

	for _, c := range []struct {
		name   string
		before []int64
		args   string
		want   []int64
		fails  bool
	}{
		{"earliest", usual, "--topic T --to-earliest", []int64{3, 0, 0}, false},
		{"latest", usual, "--topic T --to-latest", []int64{10, 4, 0}, false},
		{"current", usual, "--topic T --to-current", usual, false},
		{"current out of range", []int64{1, 99, -1}, "--topic T --to-current", []int64{1, 99, 0}, false},
		{"current with no commit", none, "--topic T --to-current", []int64{10, 4, 0}, false},
		{"new group", none, "--topic T --to-earliest", []int64{3, 0, 0}, false},
		{"offset", usual, "--topic T --to-offset 4", []int64{4, 4, 0}, false},
		{"offset before the start", usual, "--topic T --to-offset 1", []int64{3, 1, 0}, false},
		{"negative offset", usual, "--topic T --to-offset -2", []int64{3, 0, 0}, false},
		{"offset past the end", usual, "--topic T --to-offset 1000", []int64{10, 4, 0}, false},
		{"offset with a leading zero", usual, "--topic T --to-offset 09", []int64{9, 4, 0}, false},
		{"shift forwards", usual, "--topic T --shift-by 3", []int64{8, 4, 0}, false},
		{"shift backwards", usual, "--topic T --shift-by -1", []int64{4, 1, 0}, false},
		{"shift before the start", usual, "--topic T --shift-by -100", []int64{3, 0, 0}, false},
		{"shift with no commit", []int64{5, -1, 0}, "--topic T --shift-by 1", []int64{5, -1, 0}, true},
		{"time of a record", usual, "--topic T --to-datetime " + at(3).Format(zoned), []int64{3, 3, 0}, false},
		{"time with no zone", usual, "--topic T --to-datetime " + at(6.5).Format(noZone), []int64{7, 4, 0}, false},
		{"time in another zone", usual, "--topic T --to-datetime " + at(6.1).In(time.FixedZone("", 5*3600+1800)).Format(zoned), []int64{7, 4, 0}, false},
		{"time before the first record", usual, "--topic T --to-datetime " + at(-5).Format(zoned), []int64{3, 0, 0}, false},
		{"time after the last record", usual, "--topic T --to-datetime " + at(20).Format(zoned), []int64{10, 4, 0}, false},
		{"duration", usual, "--topic T --by-duration PT2H30M", []int64{8, 4, 0}, false},
		{"duration in days", usual, "--topic T --by-duration P1D", []int64{3, 0, 0}, false},
		{"duration with no record", usual, "--topic T --by-duration PT1M", []int64{10, 4, 0}, false},
		{"some partitions", usual, "--topic T:1,2 --to-latest", []int64{5, 4, 0}, false},
		{"topic given twice", usual, "--topic T:0 --topic T:2 --to-latest", []int64{10, 2, 0}, false},
		{"partition that does not exist", usual, "--topic T:0,7 --to-latest", usual, true},
		{"all topics", []int64{5, -1, -1}, "--all-topics --to-latest", []int64{10, -1, -1}, false},
		{"file", usual, "--from-file " + writeFile(t, fmt.Sprintf("%[1]s,0,1\n%[1]s,1,0\n%[1]s,1,3\n%[1]s,2,9\n", topic)), []int64{3, 3, 0}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			args := strings.Fields(strings.ReplaceAll(c.args, "--topic T", "--topic "+topic))
			var printed [3]string
			for i, command := range [][]string{nil, {"kafka-consumer-groups", "--reset-offsets"}, {"groups", "reset"}} {
				group := harness.Name(t)
				k.commit(t, group, topic, c.before...)
				own := append([]string{"--group", group, "--execute"}, args...)
				if command == nil {
					printed[i] = java.groups(t, append(own, "--reset-offsets")...)
				} else {
					p := k.StartSpout(t, append(command, own...)...)
					if code := p.Wait(t); code != 0 != c.fails {
						t.Errorf("%v exits %d: %s", command, code, p.Stderr())
					}
					printed[i] = p.Stdout()
				}
				if got := k.committed(t, group, topic, 3); !slices.Equal(got, c.want) {
					t.Errorf("%v left %v, want %v; it printed:\n%s", command, got, c.want, printed[i])
				}
				printed[i] = strings.ReplaceAll(printed[i], group, "G")
			}
			if !c.fails {
				sameRows(t, printed[0], printed[1])
			}
		})
	}
}

// sameRows compares output as awk sees it. Kafka's tool prints rows in no fixed
// order, and warnings among them.
func sameRows(t *testing.T, kafkas, ours string) {
	t.Helper()
	rows := func(text string) []string {
		var rows []string
		for line := range strings.Lines(text) {
			if row := strings.Join(strings.Fields(line), " "); row != "" && !strings.HasPrefix(row, "Warn") {
				rows = append(rows, row)
			}
		}
		slices.Sort(rows)
		return rows
	}
	if want := rows(kafkas); len(want) == 0 || !slices.Equal(want, rows(ours)) {
		t.Errorf("Kafka's tool printed:\n%s\nours printed:\n%s", kafkas, ours)
	}
}

func testExports(t *testing.T, k kafka, java *javaTools) {
	topic := resetTopic(t, k, time.Now().Add(-10*time.Hour))
	first, second := harness.Name(t), harness.Name(t)+`, "quoted" é`
	saved := map[string][]int64{first: {5, 2, 0}, second: {7, 1, 0}}
	kafkas := func(args ...string) string { return java.groups(t, append(args, "--reset-offsets")...) }
	ours := func(args ...string) string { return k.Spout(t, append([]string{"groups", "reset"}, args...)...) }

	for _, groups := range [][]string{{first}, {first, second}} {
		for name, tools := range map[string][2]func(...string) string{"Kafka's file": {kafkas, ours}, "our file": {ours, kafkas}} {
			var flags []string
			for _, group := range groups {
				k.commit(t, group, topic, saved[group]...)
				flags = append(flags, "--group", group)
			}
			exported := tools[0](slices.Concat(flags, []string{"--all-topics", "--to-current", "--export", "--dry-run"})...)
			for _, group := range groups {
				k.commit(t, group, topic, 9, 4, 0)
			}
			printed := tools[1](slices.Concat(flags, []string{"--from-file", writeFile(t, exported), "--execute"})...)
			for _, group := range groups {
				if got := k.committed(t, group, topic, 3); !slices.Equal(got, saved[group]) {
					t.Errorf("%s for %d groups gave %v, want %v:\n%s\n%s", name, len(groups), got, saved[group], exported, printed)
				}
			}
		}
	}
}

func testColumns(t *testing.T, k kafka, java *javaTools) {
	topic, old := k.Topic(t, 3), k.Topic(t, 1)
	k.fill(t, topic, 0, 10)
	stopped, classic, static, modern := harness.Name(t), harness.Name(t), harness.Name(t), harness.Name(t)
	k.commit(t, stopped, topic, 4, 7)
	bare := harness.Name(t)
	k.join(t, bare, topic).Close()
	for _, group := range []string{classic, static, modern} {
		k.commit(t, group, topic, 4, 0)
		k.commit(t, group, old, 0)
	}
	k.join(t, classic, topic)
	k.join(t, static, topic, kgo.InstanceID("pod-1"))
	k.join(t, modern, topic, kgo.ServerSideBalancer())

	compat := func(args ...string) string { return k.Spout(t, append([]string{"kafka-consumer-groups"}, args...)...) }
	for _, view := range []string{"", "--offsets --verbose", "--members", "--members --verbose", "--state", "--state --verbose"} {
		args := append(strings.Fields(view), "--describe", "--group", stopped, "--group", bare, "--group", classic, "--group", static, "--group", modern)
		sameRows(t, java.groups(t, args...), compat(args...))
	}
	for _, filter := range []string{"", "--state", "--type", "--state stable", "--type consumer --state", "--state Empty,Stable --type classic"} {
		own := func(text string) string {
			return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
				name, _, _ := strings.Cut(line, " ")
				return !slices.Contains([]string{"GROUP", stopped, classic, static, modern}, name)
			}), "\n")
		}
		args := append([]string{"--list"}, strings.Fields(filter)...)
		sameRows(t, own(java.groups(t, args...)), own(compat(args...)))
	}
	for _, args := range [][]string{
		{"--delete-offsets", "--group", stopped, "--topic", topic + ":0,1"},
		{"--delete", "--group", stopped},
	} {
		k.commit(t, stopped, topic, 4, 7, 0)
		kafkas, left := java.groups(t, args...), k.committed(t, stopped, topic, 3)
		k.commit(t, stopped, topic, 4, 7, 0)
		sameRows(t, kafkas, compat(args...))
		if got := k.committed(t, stopped, topic, 3); !slices.Equal(got, left) || got[0] != -1 {
			t.Errorf("%v left %v, and Kafka's tool %v", args, got, left)
		}
	}

	for _, group := range []string{classic, modern} {
		for _, args := range [][]string{
			{"groups", "reset", group, "--topic", topic, "--to-latest", "--execute"},
			{"groups", "delete", group, "--topic", topic, "--execute"},
			{"groups", "delete", group, "--execute"},
			{"groups", "copy", static, group, "--execute"},
			{"kafka-consumer-groups", "--reset-offsets", "--group", group, "--all-topics", "--to-latest", "--execute"},
		} {
			p := k.StartSpout(t, args...)
			if code := p.Wait(t); code != 1 || !strings.Contains(p.Stderr(), "is active") || !strings.Contains(p.Stderr(), "on 127.0.0.1") {
				t.Errorf("%v exits %d: %s", args, code, p.Stderr())
			}
		}
		k.Spout(t, "groups", "delete", group, "--topic", old, "--execute")
		if got := append(k.committed(t, group, topic, 3), k.committed(t, group, old, 1)...); !slices.Equal(got, []int64{4, 0, -1, -1}) {
			t.Errorf("the running group has %v: only the topic it no longer reads should have changed", got)
		}
	}
}
