package expression

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/expr-lang/expr/ast"

	"github.com/spout/spout"
	"github.com/spout/spout/decode"
)

// scope is what an expression sees. The names with $ are for the rewriter.
type scope[K any] struct {
	Topic     string            `expr:"topic"`
	Partition int               `expr:"partition"`
	Offset    int64             `expr:"offset"`
	Timestamp time.Time         `expr:"timestamp"`
	Key       K                 `expr:"key"`
	Keyless   bool              `expr:"keyless"`
	Headers   map[string]string `expr:"headers"`
	Value     any               `expr:"value"`
	Text      string            `expr:"text"`
	Tombstone bool              `expr:"tombstone"`

	ParseKey   func() (any, error)          `expr:"$key"`
	ParseValue func() (any, error)          `expr:"$value"`
	Comparable func(any, bool) (any, error) `expr:"$comparable"`
}

func newScope(r *spout.Record, used map[string]bool) scope[string] {
	s := scope[string]{
		Topic: r.Topic, Partition: int(r.Partition), Offset: r.Offset, Timestamp: r.Timestamp.UTC(),
		Keyless: r.Key == nil, Tombstone: r.Tombstone(), Comparable: checkComparable,
	}
	if used["key"] {
		s.Key, s.ParseKey = string(r.Key), parser("key", r.Key)
	}
	if used["value"] {
		s.ParseValue = parser("value", r.Value)
	}
	if used["text"] {
		s.Text = string(r.Value)
	}
	if used["headers"] {
		s.Headers = make(map[string]string, len(r.Headers))
		for _, h := range r.Headers {
			s.Headers[h.Key] = string(h.Value)
		}
	}
	return s
}

// parser parses data when it is first asked to.
func parser(name string, data []byte) func() (any, error) {
	var parsed any
	return func() (_ any, err error) {
		if data != nil {
			if parsed, err = parse(data); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			data = nil
		}
		return parsed, nil
	}
}

func parse(data []byte) (any, error) {
	parsed, err := decode.UnmarshalJSON[*document](data)
	if err != nil || parsed == nil {
		return nil, err
	}
	return parsed.root, nil
}

// document is JSON whose whole numbers stay exact, as ids above 2^53 must.
type document struct{ root any }

func (d *document) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(&d.root)
	d.root = withNumbers(d.root)
	return err
}

func withNumbers(value any) any {
	switch v := value.(type) {
	case json.Number:
		if whole, err := strconv.Atoi(string(v)); err == nil {
			return whole
		}
		f, _ := v.Float64() // infinite if out of range
		return f
	case []any:
		for i, item := range v {
			v[i] = withNumbers(item)
		}
	case map[string]any:
		for name, item := range v {
			v[name] = withNumbers(item)
		}
	}
	return value
}

// rewriter makes parsing lazy, and guards comparisons with literals.
type rewriter struct {
	jsonKey bool
	used    map[string]bool
}

func (r rewriter) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if r.used[n.Value] = true; n.Value == "value" || n.Value == "key" && r.jsonKey {
			ast.Patch(node, call("$"+n.Value))
		}
	case *ast.BinaryNode:
		switch list, isList := n.Right.(*ast.ArrayNode); {
		case n.Operator == "==" || n.Operator == "!=":
			if !guard(&n.Left, n.Right) {
				guard(&n.Right, n.Left)
			}
		case n.Operator == "in" && isList:
			guard(&n.Left, list.Nodes...)
		}
	}
}

// guard checks operand at run time if the others are all strings, or all numbers.
func guard(operand *ast.Node, others ...ast.Node) bool {
	texts, numbers := 0, 0
	for _, other := range others {
		if signed, ok := other.(*ast.UnaryNode); ok {
			other = signed.Node
		}
		switch other.(type) {
		case *ast.StringNode:
			texts++
		case *ast.IntegerNode, *ast.FloatNode:
			numbers++
		}
	}
	if len(others) == 0 || max(texts, numbers) < len(others) {
		return false
	}
	ast.Patch(operand, call("$comparable", *operand, &ast.BoolNode{Value: texts > 0}))
	return true
}

// checkComparable refuses what would be false on every record: "17" == 17. The
// slip is easy, since Protobuf's JSON has 64-bit numbers as strings.
func checkComparable(operand any, withText bool) (any, error) {
	switch operand.(type) {
	case string:
		if !withText {
			return nil, fmt.Errorf("the string %.40q is compared with a number; convert it with int() or float()", operand)
		}
	case int, int64, float64:
		if withText {
			return nil, fmt.Errorf("the number %v is compared with a string; convert it with string()", operand)
		}
	}
	return operand, nil
}

func call(name string, arguments ...ast.Node) ast.Node {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: arguments}
}
