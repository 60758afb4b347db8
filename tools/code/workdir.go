package code

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks is how many symbolic links are followed for one path, so that a loop of them ends.
const maxLinks = 255

// Reaches reports whether a script whose work folder is dir could change what path leads to. That
// is so if path, which need not exist yet, is in the folder or passes through a link there.
func Reaches(dir, path string) bool {
	dir, _ = resolve(dir)
	target, links := resolve(path)
	for _, place := range append(links, target) {
		relative, err := filepath.Rel(dir, place)
		if err == nil && filepath.IsLocal(relative) {
			return true
		}
	}
	return false
}

// resolve follows the symbolic links in a path, even those that lead nowhere yet. It also returns
// where each of those links is.
func resolve(path string) (target string, links []string) {
	var follow func(path string) string
	follow = func(path string) string {
		parent, name := filepath.Split(strings.TrimRight(path, string(filepath.Separator)))
		if name == "" {
			return filepath.Clean(path)
		}
		parent = follow(parent)
		path = filepath.Join(parent, name)
		next, err := os.Readlink(path)
		if err != nil || len(links) >= maxLinks {
			return path
		}
		links = append(links, path)
		if !filepath.IsAbs(next) {
			next = parent + string(filepath.Separator) + next // Join would undo ".." before links are followed
		}
		return follow(next)
	}
	path, _ = filepath.Abs(path) // which fails only with no current folder, where nothing runs
	target = follow(path)
	return target, links
}

// findWorkDir makes the work folder's path absolute, and refuses one that would give scripts a way out.
func (e *executor) findWorkDir() (err error) {
	if e.WorkDir == "" {
		return errors.New("running code needs a work folder")
	}
	e.WorkDir, err = filepath.Abs(e.WorkDir)
	if err != nil {
		return err
	}
	home, _ := os.UserHomeDir()
	if filepath.Dir(e.WorkDir) == e.WorkDir || home != "" && Reaches(e.WorkDir, home) {
		return fmt.Errorf("the work folder %s would let scripts change the whole home folder; give them one of their own", e.WorkDir)
	}
	if e.Sandbox == Unconfined {
		return nil
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		// Package exec never runs a program from a relative entry.
		if filepath.IsAbs(dir) && Reaches(e.WorkDir, dir) {
			return fmt.Errorf("scripts could put programs in %s, which is on PATH, and those would run outside the sandbox; take it off PATH", dir)
		}
	}
	for _, path := range e.ReadOnly {
		if Reaches(e.WorkDir, path) {
			return fmt.Errorf("scripts could change %s, or make it a link to anything on this machine; keep read-only paths out of the work folder", path)
		}
	}
	return nil
}

// prepareWorkDir makes the work folder, and gives its owner access if a script took that away. The
// function that it returns puts the folder's permissions back after the next script.
func (e *executor) prepareWorkDir() (restore func(), err error) {
	if err := os.MkdirAll(e.WorkDir, 0o700); err != nil {
		return nil, err
	}
	info, err := os.Stat(e.WorkDir)
	if err != nil {
		return nil, err
	}
	// This fails on another user's folder, whose permissions a script cannot change either.
	restore = func() { _ = os.Chmod(e.WorkDir, info.Mode()|0o700) }
	restore()
	return restore, nil
}

// prepareFolders makes the folders of a path in the work folder, and gives their owner access.
func prepareFolders(root *os.Root, dir string) error {
	if dir == "." {
		return nil
	}
	if err := prepareFolders(root, filepath.Dir(dir)); err != nil {
		return err
	}
	if err := root.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	info, err := root.Stat(dir)
	if err != nil || info.Mode()&0o700 == 0o700 {
		return err
	}
	return root.Chmod(dir, info.Mode()|0o700)
}
