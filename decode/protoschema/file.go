package protoschema

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spout/spout/decode"
	"github.com/spout/spout/decode/internal/protodata"
	"github.com/spout/spout/internal/textfile"
)

const maxFile = 16 << 20

// FileJSON turns bare messages into JSON as [JSON] does, by a .proto
// file. message may leave out the package, or be empty if the file has only one.
// Imports are looked for in importDirs, and then beside the file.
func FileJSON(path, message string, importDirs ...string) (none decode.Decoder[json.RawMessage], _ error) {
	root, dirs := filepath.Base(path), append(slices.Clone(importDirs), filepath.Dir(path))
	file, types, err := compile(root, func(name string) (protocompile.SearchResult, error) {
		if name == root {
			return readSource(path)
		}
		for _, dir := range dirs {
			if found, err := readSource(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
				return found, err
			}
		}
		return protocompile.SearchResult{}, fs.ErrNotExist
	})
	if err != nil {
		return none, err
	}
	descriptor, err := choose(file, types, message)
	if err != nil {
		return none, err
	}
	return decode.Func(func(_ context.Context, f decode.Field) (json.RawMessage, error) {
		return protodata.ToJSON(f.Data, descriptor, types)
	}), nil
}

func readSource(path string) (found protocompile.SearchResult, _ error) {
	f, err := os.Open(path)
	if err != nil {
		return found, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.Decode(f), maxFile+1))
	if len(text) > maxFile {
		err = fmt.Errorf("%s is larger than %d MiB", path, maxFile>>20)
	}
	// A comment would run on past a lone CR.
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	return protocompile.SearchResult{Source: bytes.NewReader(text)}, err
}

func choose(file protoreflect.FileDescriptor, types protodata.Types, name string) (protoreflect.MessageDescriptor, error) {
	messages := file.Messages()
	if name == "" && messages.Len() == 1 {
		return messages.Get(0), nil
	}
	for _, full := range []string{name, string(file.Package()) + "." + name} {
		if found, err := types.FindMessageByName(protoreflect.FullName(full)); err == nil {
			return found.Descriptor(), nil
		}
	}
	if messages.Len() == 0 {
		return nil, fmt.Errorf("%s has no messages", file.Path())
	}
	names := make([]string, messages.Len())
	for i := range names {
		names[i] = string(messages.Get(i).Name())
	}
	return nil, fmt.Errorf("name one of the messages of %s: %.300s", file.Path(), strings.Join(names, ", "))
}
