package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// openFiles are a SQLite database and its log, by path. SQLite goes on writing to them after they
// are deleted or replaced: its commits would be lost, and its budgets shared with nobody.
type openFiles map[string]fs.FileInfo

func identifyFiles(path string) (openFiles, error) {
	if runtime.GOOS == "windows" { // where an open file cannot be moved
		return nil, nil
	}
	path, err := filepath.EvalSymlinks(path) // the log is beside the real file
	if err != nil {
		return nil, err
	}
	files := openFiles{}
	for _, name := range []string{path, path + "-wal"} {
		if files[name], err = os.Stat(name); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (files openFiles) inPlace() error {
	for path, opened := range files {
		if isSurelyAt(path, opened) {
			continue
		}
		switch now, err := os.Stat(path); {
		case errors.Is(err, fs.ErrNotExist), err == nil && !os.SameFile(now, opened):
			return fmt.Errorf("%s was deleted, moved or replaced while in use; put it back, or start the program again", filepath.Base(path))
		case err != nil:
			return err
		}
	}
	return nil
}
