package cli

import (
	"bufio"
	"context"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/toolgate/toolgate/internal/textfile"
)

// maxRequestBytes is the most that the API takes in one request.
const maxRequestBytes = 32 << 20

// An input is stdin. Its reads end when their context does.
type input struct {
	file     *os.File
	reader   *bufio.Reader
	terminal bool
}

func newInput(file *os.File) *input {
	return &input{file, bufio.NewReader(file), term.IsTerminal(int(file.Fd()))}
}

// line returns the next line, without the white space around it.
func (in *input) line(ctx context.Context) (string, error) {
	line, err := interruptible(ctx, func() (string, error) { return in.reader.ReadString('\n') })
	if line != "" {
		err = nil
	}
	return strings.TrimSpace(line), err
}

// all returns the rest of the input.
func (in *input) all(ctx context.Context) (string, error) {
	return interruptible(ctx, func() (string, error) {
		text, err := textfile.ReadAll(in.reader, maxRequestBytes)
		if err != nil {
			return "", usagef("stdin cannot be read: %v", err)
		}
		if !utf8.Valid(text) {
			return "", usagef("stdin is not UTF-8 text")
		}
		return strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n")), nil
	})
}

// argument returns args[i], or stdin if it is "-", or is absent while stdin is not a terminal.
func (in *input) argument(ctx context.Context, args []string, i int) (string, error) {
	switch {
	case i < len(args) && args[i] != "-":
		return args[i], nil
	case i >= len(args) && in.terminal:
		return "", nil
	}
	return in.all(ctx)
}

func interruptible(ctx context.Context, read func() (string, error)) (string, error) {
	if err := ctx.Err(); err != nil { // an abandoned read may still own the reader
		return "", err
	}
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
