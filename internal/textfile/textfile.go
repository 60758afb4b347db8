// Package textfile reads text as editors save it: UTF-8, or UTF-16 with a byte order mark.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r as UTF-8 with no byte order mark.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadAll returns the text of r, or an error if it is longer than limit bytes.
func ReadAll(r io.Reader, limit int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(NewReader(r), int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("it is over the limit of %g MiB", float64(limit)/(1<<20))
	}
	return text, err
}

// Read is [ReadAll] for a file.
func Read(path string, limit int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(file, limit)
}
