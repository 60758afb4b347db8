package openapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/jsonfile"
	"github.com/toolgate/toolgate/internal/textfile"
)

const (
	maxFileBytes = 128 << 20
	// maxHops is how many references may lead straight from one to the next.
	maxHops = 64
)

// files are a description and those that it refers to, each read once.
type files struct {
	folder *os.Root // which no path and no symbolic link can leave
	read   map[string]readFile
}

type readFile struct {
	root *node
	err  error
}

func openFiles(description string) (*files, *node, error) {
	// The user chose this file, so it may be a link. Its references start where it really is.
	description, err := filepath.EvalSymlinks(description)
	if err != nil {
		return nil, nil, withoutPath(err)
	}
	folder, err := os.OpenRoot(filepath.Dir(description))
	if err != nil {
		return nil, nil, withoutPath(err)
	}
	f := &files{folder: folder, read: map[string]readFile{}}
	root, err := f.file(filepath.Base(description))
	if err != nil {
		f.close()
		return nil, nil, err
	}
	return f, root, nil
}

func (f *files) close() { f.folder.Close() }

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("it cannot be read: %w", failure.Err)
	}
	return err
}

func (f *files) file(name string) (*node, error) {
	known, ok := f.read[name]
	if !ok {
		text, err := f.readAsJSON(name)
		known = readFile{&node{value: gjson.ParseBytes(text), file: name}, withoutPath(err)}
		f.read[name] = known
	}
	return known.root, known.err
}

func (f *files) readAsJSON(name string) ([]byte, error) {
	file, err := f.folder.Open(filepath.FromSlash(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAsJSON(file)
}

func readAsJSON(file io.Reader) ([]byte, error) {
	text, err := textfile.ReadAll(file, maxFileBytes)
	if err != nil {
		return nil, err
	}
	start := bytes.TrimSpace(text)
	if bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("/")) {
		return jsonfile.Standard(text)
	}
	return yamlToJSON(text)
}

// target returns what a $ref's value points to.
func (f *files) target(reference *node) (*node, error) {
	target, err := f.find(reference.file, reference.text())
	if err != nil {
		return nil, fmt.Errorf("the reference %.200q: %w", reference.text(), err)
	}
	return target, nil
}

func (f *files) find(from, reference string) (*node, error) {
	name, pointer, _ := strings.Cut(reference, "#")
	name, pointer = unescape(name), unescape(pointer)
	if strings.Contains(name, ":") || strings.HasPrefix(name, "//") {
		return nil, errors.New("no URL is ever loaded; save it in the description's folder")
	}
	if name != "" {
		from = path.Join(path.Dir(from), name)
	}
	if path.IsAbs(name) || !filepath.IsLocal(from) {
		return nil, errors.New("it leaves the description's folder")
	}
	if pointer != "" && pointer[0] != '/' {
		return nil, errors.New("anchors are not read; write a path such as #/components/schemas/Order")
	}
	target, err := f.file(from)
	if err != nil {
		return nil, err
	}
	for _, step := range strings.Split(pointer, "/")[1:] {
		target = target.get(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
	}
	if target == nil {
		return nil, errors.New("nothing is there")
	}
	return target, nil
}

// unescape leaves alone a % that starts no escape, since authors seldom escape one.
func unescape(text string) string {
	plain, err := url.PathUnescape(text)
	if err != nil {
		return text
	}
	return plain
}

// resolve follows references until it reaches a value that is not one.
func (f *files) resolve(n *node) (*node, error) {
	for range maxHops {
		if n.get("$ref") == nil {
			return n, nil
		}
		target, err := f.target(n.get("$ref"))
		if err != nil {
			return nil, err
		}
		n = target
	}
	return nil, fmt.Errorf("the reference %.200q leads round in a circle", n.get("$ref").text())
}
