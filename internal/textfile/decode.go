// Package textfile reads text files as people save them: with a byte order
// mark, in UTF-16 or UTF-32, with any line ending, and with any common CSV
// separator. It streams, and its errors carry line numbers.
package textfile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

const utf8BOM = "\xef\xbb\xbf"

var errDamaged = errors.New("the UTF-16 or UTF-32 text is damaged or cut short: save the file as UTF-8")

// Decode returns r as UTF-8 without a byte order mark. Input that is not UTF-16
// or UTF-32 passes through unchanged, valid UTF-8 or not. It reads nothing until it is read.
func Decode(r io.Reader) io.Reader { return &decoder{source: r} }

type decoder struct {
	source io.Reader
	text   io.Reader
}

func (d *decoder) Read(p []byte) (int, error) {
	if d.text == nil {
		text, err := detect(bufio.NewReader(d.source))
		if err != nil {
			return 0, err
		}
		d.text = text
	}
	return d.text.Read(p)
}

func detect(r *bufio.Reader) (io.Reader, error) {
	head, err := r.Peek(1)
	// Wait for more only where the first byte leaves a doubt: a person may be typing.
	if err == nil && head[0] != '\n' {
		head, err = r.Peek(2)
	}
	if err == nil && len(head) == 2 && (head[0] >= 0xef || head[0] == 0 || head[1] == 0) {
		_, err = r.Peek(4)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	head, _ = r.Peek(min(r.Buffered(), 64))
	for _, form := range []struct {
		bom string
		wide
	}{
		{utf8BOM, wide{}},
		{"\xff\xfe\x00\x00", wide{size: 4, order: binary.LittleEndian}},
		{"\x00\x00\xfe\xff", wide{size: 4, order: binary.BigEndian}},
		{"\xff\xfe", wide{size: 2, order: binary.LittleEndian}},
		{"\xfe\xff", wide{size: 2, order: binary.BigEndian}},
	} {
		if bytes.HasPrefix(head, []byte(form.bom)) {
			_, _ = r.Discard(len(form.bom)) // it is buffered
			if form.size == 0 {
				return r, nil
			}
			return transform.NewReader(r, form.wide), nil
		}
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if looksUTF16(head, order) {
			return transform.NewReader(r, wide{size: 2, order: order}), nil
		}
	}
	return r, nil
}

// looksUTF16 reports whether head, read in the given order, is mostly ASCII text.
func looksUTF16(head []byte, order binary.ByteOrder) bool {
	units, ascii := len(head)/2, 0
	for i := range units {
		switch unit := order.Uint16(head[2*i:]); {
		case unit == '\n' || unit == '\r' || unit == '\t' || (unit >= ' ' && unit <= '~'):
			ascii++
		case unit < ' ':
			return false
		}
	}
	return ascii >= 2 && ascii*2 > units
}

// wide decodes UTF-16 or UTF-32. Unlike x/text's decoders it refuses damage
// rather than replace it with U+FFFD.
type wide struct {
	transform.NopResetter
	size  int
	order binary.ByteOrder
}

func (w wide) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		r, size := w.next(src[read:])
		switch {
		case size == 0 && !atEOF:
			return written, read, transform.ErrShortSrc
		case size == 0 || !utf8.ValidRune(r):
			return written, read, errDamaged
		case len(dst)-written < utf8.RuneLen(r):
			return written, read, transform.ErrShortDst
		}
		written += utf8.EncodeRune(dst[written:], r)
		read += size
	}
	return written, read, nil
}

// next returns size 0 if src ends inside the character, and an invalid rune for damage.
func (w wide) next(src []byte) (r rune, size int) {
	if len(src) < w.size {
		return 0, 0
	}
	if w.size == 4 {
		return rune(min(w.order.Uint32(src), utf8.MaxRune+1)), 4
	}
	r = rune(w.order.Uint16(src))
	if !utf16.IsSurrogate(r) {
		return r, 2
	}
	if len(src) < 4 {
		return 0, 0
	}
	if pair := utf16.DecodeRune(r, rune(w.order.Uint16(src[2:]))); pair != utf8.RuneError {
		return pair, 4
	}
	return r, 2
}
