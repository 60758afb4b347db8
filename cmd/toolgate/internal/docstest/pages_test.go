// Package docstest checks README.md and the pages in docs against the product.
package docstest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/cli"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
)

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "toolgate" { // a page's shell has run the test binary under that name
		os.Exit(cli.Main())
	}
	testenv.ClearCredentials()
	os.Exit(m.Run())
}

type page struct {
	path    string // from the repository's top folder
	blocks  []block
	spans   []string // inline code
	links   []string
	anchors []string
}

// A block is a block of code.
type block struct {
	path     string
	line     int // of the first line of code
	language string
	title    string // the name of the file that a reader saves it as, if any
	code     string
}

func (b block) String() string { return fmt.Sprintf("%s:%d", b.path, b.line) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pages returns the README, and then the others.
func pages() (all []page) {
	for _, pattern := range []string{"README.md", "CONTRIBUTING.md", "SECURITY.md", "docs/*.md", "docs/guides/*.md"} {
		for _, path := range must(fs.Glob(os.DirFS(testenv.Root()), pattern)) {
			all = append(all, readPage(path))
		}
	}
	return all
}

// isWalkthrough reports whether the page's files and commands are checked by following it.
func (p page) isWalkthrough() bool {
	return p.path == "docs/tutorial.md" || strings.HasPrefix(p.path, "docs/guides/")
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

func readPage(path string) page {
	p := page{path: path}
	source := must(os.ReadFile(filepath.Join(testenv.Root(), path)))
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch n := node.(type) {
		case *ast.FencedCodeBlock, *ast.CodeBlock:
			b := block{path: path, code: string(n.Lines().Value(source))}
			b.line = 1 + strings.Count(string(source[:n.Lines().At(0).Start]), "\n")
			if fenced, ok := n.(*ast.FencedCodeBlock); ok {
				b.language = string(fenced.Language(source))
				if fenced.Info != nil {
					_, title, _ := strings.Cut(string(fenced.Info.Value(source)), "title=")
					b.title = strings.Trim(title, `"`)
				}
			}
			p.blocks = append(p.blocks, b)
		case *ast.CodeSpan:
			p.spans = append(p.spans, textOf(n, source))
		case *ast.Link:
			p.links = append(p.links, string(n.Destination))
		case *ast.Image:
			p.links = append(p.links, string(n.Destination))
		case *ast.Heading:
			title := notInAnchor.ReplaceAllString(strings.ToLower(textOf(n, source)), "")
			p.anchors = append(p.anchors, strings.ReplaceAll(title, " ", "-"))
		}
		return ast.WalkContinue, nil
	})
	return p
}

func textOf(node ast.Node, source []byte) (all string) {
	if leaf, ok := node.(*ast.Text); ok {
		return string(leaf.Value(source))
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		all += textOf(child, source)
	}
	return all
}

func TestLinksResolve(t *testing.T) {
	for _, p := range pages() {
		for _, link := range p.links {
			if strings.Contains(link, "://") {
				continue
			}
			target := p.path
			file, anchor, _ := strings.Cut(link, "#")
			if file != "" {
				target = filepath.Join(filepath.Dir(p.path), file)
			}
			if _, err := os.Stat(filepath.Join(testenv.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.path, link)
			} else if anchor != "" && !slices.Contains(readPage(target).anchors, anchor) {
				t.Errorf("%s links to %s, which is not a heading", p.path, link)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	all := pages()
	for _, p := range all[1:] {
		if !slices.Contains(all[0].links, filepath.ToSlash(p.path)) {
			t.Errorf("README.md does not link to %s", p.path)
		}
	}
}
