package ape

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/toolgate/toolgate/ape/internal/compile"
	"github.com/toolgate/toolgate/ape/internal/syntax"
	"github.com/toolgate/toolgate/internal/textfile"
	"github.com/toolgate/toolgate/llm"
)

// Options are the host's choices for a program. The zero value has the defaults.
type Options struct {
	// Timezone is that of date(), and of times without an offset in results and in the
	// context. Nil means UTC.
	Timezone *time.Location
	Limits   Limits
	// OnFailure, if set, is told of each constraint that does not hold, so that a test can find those
	// of [Program.Constraints] that it never reached. A call may be checked more than once, so it
	// also hears of faults that are not in the verdict.
	OnFailure func(Fault)
}

// Limits bound the work of loading a program and of each call. Zero means the default.
//
// Steps counts one for each operation, element, 32 bytes of text, or about 100 bytes that a pattern
// scans. Reaching a limit fails the load or the call; history is never trimmed.
type Limits struct {
	FileBytes  int // 1 MiB
	Files      int // 64
	Depth      int // 64 levels of source, JSON and calls
	InputBytes int // 4 MiB
	Steps      int // 1,000,000 a call
	Allocation int // 16 MiB a call
	History    int // 10,000 calls in a run whose history is read
}

func (o Options) withDefaults() Options {
	l := o.Limits
	return Options{Timezone: cmp.Or(o.Timezone, time.UTC), OnFailure: o.OnFailure, Limits: Limits{
		FileBytes:  cmp.Or(l.FileBytes, 1<<20),
		Files:      cmp.Or(l.Files, 64),
		Depth:      cmp.Or(l.Depth, llm.MaxInputDepth),
		InputBytes: cmp.Or(l.InputBytes, llm.MaxInputBytes),
		Steps:      cmp.Or(l.Steps, 1_000_000),
		Allocation: cmp.Or(l.Allocation, 16<<20),
		History:    cmp.Or(l.History, 10_000),
	}}
}

// Load is [Options.Load] with the defaults.
func Load(paths ...string) (*Program, error) { return Options{}.Load(paths...) }

// LoadFS is [Options.LoadFS] with the defaults.
func LoadFS(fsys fs.FS, paths ...string) (*Program, error) { return Options{}.LoadFS(fsys, paths...) }

// Compile is [Options.Compile] with the defaults.
func Compile(name, source string) (*Program, error) { return Options{}.Compile(name, source) }

// Load compiles files, and those that they import, as one program. A file's imports cannot leave
// its folder, even by a link. If the source is at fault, the error is a [*CompileError].
func (o Options) Load(paths ...string) (*Program, error) {
	l := newLoader(o)
	for _, name := range paths {
		dir, err := filepath.Abs(filepath.Dir(name))
		if err != nil {
			return nil, err
		}
		in := folder{shown: filepath.ToSlash(filepath.Dir(name)), key: filepath.ToSlash(dir)}
		in.open = func(name string) (fs.File, error) {
			l.paths = append(l.paths, filepath.Join(dir, name))
			return os.OpenInRoot(dir, name)
		}
		l.paths = append(l.paths, filepath.Join(dir, filepath.Base(name)))
		if err := l.addRoot(in, filepath.Base(name), func(string) (fs.File, error) { return os.Open(name) }); err != nil {
			return nil, err
		}
	}
	return l.compile()
}

// LoadFS is like [Options.Load] for the files of a file system, such as an embed.FS.
func (o Options) LoadFS(fsys fs.FS, paths ...string) (*Program, error) {
	l := newLoader(o)
	for _, name := range paths {
		if err := l.addRoot(folder{open: fsys.Open}, path.Clean(name), fsys.Open); err != nil {
			return nil, err
		}
	}
	return l.compile()
}

// Compile compiles source text, which can import only math. The name appears in errors.
func (o Options) Compile(name, source string) (*Program, error) {
	l := newLoader(o)
	nowhere := folder{open: func(string) (fs.File, error) { return nil, fs.ErrNotExist }}
	l.roots[l.parse(nowhere, name, []byte(source))] = true
	return l.compile()
}

// A folder is a tree that imports are found in.
type folder struct {
	open       opener
	shown, key string // its name in errors, and one that is the same however it was reached
}

type opener func(name string) (fs.File, error)

type loader struct {
	Options
	sources *syntax.Sources
	modules []*compile.Module // each after those that it imports
	byKey   map[string]*compile.Module
	loading map[*compile.Module]bool
	roots   map[*compile.Module]bool
	paths   []string // on disk, whether or not a file was there
}

func newLoader(o Options) *loader {
	return &loader{Options: o.withDefaults(), sources: &syntax.Sources{},
		byKey: map[string]*compile.Module{}, loading: map[*compile.Module]bool{}, roots: map[*compile.Module]bool{}}
}

func (l *loader) addRoot(in folder, name string, open opener) error {
	m, err := l.read(in, name, open)
	l.roots[m] = true
	return err
}

func (l *loader) read(in folder, name string, open opener) (*compile.Module, error) {
	if m := l.byKey[path.Join(in.key, name)]; m != nil {
		return m, nil
	}
	f, err := open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if len(l.byKey) >= l.Limits.Files {
		return nil, fmt.Errorf("the program has more than %d files", l.Limits.Files)
	}
	data, err := io.ReadAll(io.LimitReader(f, int64(l.Limits.FileBytes)+1))
	if err != nil {
		return nil, err
	}
	return l.parse(in, name, data), nil
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (l *loader) parse(in folder, name string, data []byte) *compile.Module {
	m := &compile.Module{File: &syntax.File{}, Imports: map[string]*compile.Module{}}
	l.byKey[path.Join(in.key, name)], l.loading[m] = m, true
	shown := path.Join(in.shown, name)
	decoded, err := io.ReadAll(textfile.NewReader(bytes.NewReader(data)))
	switch text := lineEnds.Replace(string(decoded)); {
	case len(data) > l.Limits.FileBytes:
		l.sources.Errorf(l.sources.Add(shown, ""), "", "the file is over the limit of %d bytes", l.Limits.FileBytes)
	case err != nil || !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		at := max(strings.IndexAny(text, "\x00\uFFFD"), 0)
		l.sources.Errorf(l.sources.Add(shown, text)+syntax.Pos(at), "save it as UTF-8", "the file is not UTF-8, nor UTF-16 with a byte order mark")
	default:
		m.File = syntax.Parse(l.sources, shown, text, l.Limits.Depth)
	}
	for _, imported := range m.File.Imports {
		l.addImport(m, in, path.Dir(name), imported)
	}
	l.modules, l.loading[m] = append(l.modules, m), false
	return m
}

func (l *loader) addImport(m *compile.Module, in folder, dir string, imported syntax.Name) {
	file := strings.ReplaceAll(imported.Text, ".", "/") + ".ape"
	found, err := l.read(in, path.Join(dir, file), in.open)
	if errors.Is(err, fs.ErrNotExist) {
		found, err = l.read(in, path.Join(dir, "lib", file), in.open)
	}
	alias := imported.Text[strings.LastIndexByte(imported.Text, '.')+1:]
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case imported.Text == "math" && (absent || found == m):
		m.Math = true
	case absent:
		l.sources.Errorf(imported.Pos, "the only built-in module is math", "there is no %s beside this file or in its lib folder", file)
	case err != nil:
		l.sources.Errorf(imported.Pos, "", "cannot import %s: %v", imported.Text, err)
	case l.loading[found]:
		l.sources.Errorf(imported.Pos, "move what they share to a third file", "importing %s makes a cycle", imported.Text)
	case m.Imports[alias] != nil && m.Imports[alias] != found:
		l.sources.Errorf(imported.Pos, "", "another import is already named %s", alias)
	default:
		m.Imports[alias] = found
	}
}

func (l *loader) compile() (*Program, error) {
	limits := l.Limits
	settings := compile.Settings{Zone: l.Timezone, Depth: limits.Depth, InputBytes: limits.InputBytes, Steps: limits.Steps, Allocation: limits.Allocation}
	p := &Program{sources: l.sources, paths: l.paths, maxHistory: limits.History, byName: map[string]*Task{}}
	settings.OnFailure = p.reportingTo(l.OnFailure)
	p.compiled = compile.Compile(l.sources, l.modules, settings)
	for _, compiled := range p.compiled.Tasks {
		// An imported task with steps is only a function, but a contract must never be left out.
		if !l.roots[compiled.Module] && !compiled.Contract {
			continue
		}
		if other := p.byName[compiled.Name]; other != nil {
			l.sources.Errorf(compiled.Pos, "", "there is already a task named %s, at %s", compiled.Name, other.Position())
		}
		t := &Task{compiled, p}
		p.tasks, p.byName[compiled.Name] = append(p.tasks, t), t
	}
	for _, compiled := range p.compiled.SharedRules {
		p.rules = append(p.rules, newRule(&Task{compiled, p}))
	}
	p.declareTrusted(l.modules)
	if l.sources.Failed() {
		return nil, &CompileError{p.diagnostics(l.sources.Errors())}
	}
	return p, nil
}
