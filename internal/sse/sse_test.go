package sse_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/toolgate/toolgate/internal/sse"
)

func readAll(src io.Reader) (events []string, raw string, err error) {
	r := sse.NewReader(src)
	defer r.Release()
	for {
		e, err := r.Next()
		if err != nil {
			return events, raw, err
		}
		events, raw = append(events, string(e.Name)+"="+string(e.Data)), raw+string(e.Raw)
	}
}

func TestEventsAreTheSameHoweverSplit(t *testing.T) {
	long := strings.Repeat("x", 20_000)
	stream := "\ufeffevent: a\ndata: 1\n\n: comment\n\nid: 3\ndata:2\ndata:  3\n\n" + string(sse.Append(nil, "b", []byte(long+"\ny"))) + "data: last\n"
	want := []string{"a=1", "=", "=2\n 3", "b=" + long + "\ny", "=last"}
	for _, stream := range []string{stream, strings.ReplaceAll(stream, "\n", "\r\n")} {
		for _, split := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			if got, raw, err := readAll(split(strings.NewReader(stream))); !slices.Equal(got, want) || raw != stream || err != io.EOF {
				t.Errorf("got %.20q, %v", got, err)
			}
		}
	}
}

func TestACutLineIsNotAnEvent(t *testing.T) {
	if got, _, err := readAll(strings.NewReader("data: 1\n\ndata: 2")); len(got) != 1 || err != io.ErrUnexpectedEOF {
		t.Errorf("got %q, %v", got, err)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAnEndlessLineIsRefused(t *testing.T) {
	if _, _, err := readAll(endless{}); !errors.Is(err, sse.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
