package topology

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// Mermaid returns the graph as a Mermaid flowchart, with topics as cylinders.
func (t *Topology) Mermaid() string {
	g := t.graph
	var nodes, edges strings.Builder
	id := func(v *vertex) int {
		if v.role == reader {
			v = v.inputs[0].from // both ends of a repartitioned edge are drawn as its topic
		}
		return slices.Index(g.vertices, v)
	}
	for i, v := range g.vertices {
		switch v.role {
		case reader:
			continue
		case writer:
			fmt.Fprintf(&nodes, "    n%d[(\"%s\")]\n", i, escape(v.topic))
		case source:
			fmt.Fprintf(&nodes, "    t%d[(\"%s\")]\n", i, escape(v.topic))
			fmt.Fprintf(&edges, "    t%d --> n%d\n", i, i)
			fallthrough
		default:
			fmt.Fprintf(&nodes, "    n%d[\"%s ×%d\"]\n", i, escape(v.name), v.opts.Parallelism)
		}
		for _, e := range v.inputs {
			label := [...]string{shuffle: "shuffle", byKey: "by key", broadcast: "broadcast", global: "global"}[e.grouping]
			if v.role == writer {
				label = "repartition"
			}
			if e.filtered {
				label += ", filtered"
			}
			fmt.Fprintf(&edges, "    n%d -->|%s| n%d\n", id(e.from), label, i)
		}
	}
	return "flowchart LR\n" + nodes.String() + edges.String()
}

// escape keeps a name from being read as Mermaid, Markdown or HTML.
func escape(name string) string {
	var b strings.Builder
	for _, r := range name {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .-", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
