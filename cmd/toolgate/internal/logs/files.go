package logs

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// A File is a log to be read.
type File struct {
	Name string
	// Stream, if it is not nil, is read in place of the file of that name.
	Stream io.Reader

	index    int   // among the files that are read
	wasFound bool  // in a folder, so it need not be a log
	err      error // of the search for it
}

func (f *File) open() (io.ReadCloser, error) {
	switch {
	case f.err != nil:
		return nil, f.err
	case f.Stream != nil:
		return io.NopCloser(f.Stream), nil
	}
	return os.Open(f.Name)
}

// logName matches the names of logs, including rotated and compressed ones.
var logName = regexp.MustCompile(`(?i)\.(json|jsonl|ndjson|log)([.-][\d._T-]+)?(\.gz)?$`)

// Find returns the logs that paths name. A folder stands for the logs in it, at any depth. A Claude
// Code session brings its sub-agents. The path "-" stands for stdin.
func Find(paths []string, stdin io.Reader) ([]File, error) {
	f := finder{found: map[string]bool{}}
	for _, path := range paths {
		if path == "-" {
			f.files = append(f.files, File{Name: "stdin", Stream: stdin})
			continue
		}
		info, err := os.Stat(path)
		if os.IsNotExist(err) {
			return nil, fmt.Errorf("the log %s does not exist", path)
		}
		if err == nil && info.IsDir() {
			f.walk(path)
			continue
		}
		if !f.found[filepath.Clean(path)] {
			f.files = append(f.files, File{Name: path})
		}
		subagents := filepath.Join(strings.TrimSuffix(path, ".jsonl"), "subagents")
		if isFolder(subagents) {
			f.walk(subagents)
		}
	}
	return f.files, nil
}

type finder struct {
	files []File
	found map[string]bool // the paths that walk has added
}

func (f *finder) walk(folder string) {
	fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(folder, name)
		switch {
		case err != nil:
			f.files = append(f.files, File{Name: path, err: err})
		case entry.IsDir() && name != "." && holdsNoLogs(path):
			return fs.SkipDir
		case !entry.IsDir() && logName.MatchString(name) && !isCompanion(entry.Name()) && !f.found[path]:
			f.found[path] = true
			f.files = append(f.files, File{Name: path, wasFound: true})
		}
		return nil
	})
}

// holdsNoLogs is true of tooling's folders, and of the one in which Claude Code keeps a session's large results.
func holdsNoLogs(folder string) bool {
	switch filepath.Base(folder) {
	case ".git", "node_modules":
		return true
	case "tool-results":
		_, err := os.Stat(filepath.Dir(folder) + ".jsonl")
		return err == nil
	}
	return false
}

// isCompanion is true of the files that macOS writes beside others, and Claude Code beside a sub-agent's log.
func isCompanion(name string) bool {
	return strings.HasPrefix(name, "._") || strings.HasPrefix(name, "agent-") && strings.HasSuffix(name, ".meta.json")
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
