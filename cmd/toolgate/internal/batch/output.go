package batch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// CheckOutput reports whether [WriteOutput] could write path, before anything is spent.
func CheckOutput(path string) error {
	file, _, err := createBeside(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// WriteOutput replaces the file at path, whole or not at all. Like the journal, it is private.
func WriteOutput(path string, data []byte) error {
	file, target, err := createBeside(path)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), target)
	}
	if err != nil {
		os.Remove(file.Name())
	}
	return err
}

// createBeside creates a temporary file beside the one that path leads to.
func createBeside(path string) (file *os.File, target string, err error) {
	target, err = filepath.EvalSymlinks(path)
	if err != nil {
		target = path
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, "", fmt.Errorf("%s is not an ordinary file", path)
	}
	file, err = os.CreateTemp(filepath.Dir(target), "."+filepath.Base(target)+".*")
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%s cannot be written: %w", path, cause.Err)
	}
	return file, target, err
}
