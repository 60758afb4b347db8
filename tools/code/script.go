package code

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgate/toolgate"
)

// run saves a block in the work folder and runs it. An error means that it did not start.
func (e *executor) run(ctx context.Context, block Block) (Outcome, error) {
	interpreter, extension := e.interpreter(block.Language)
	if interpreter == "" {
		return Outcome{1, fmt.Sprintf("unknown language %.40q; use python, sh or bash", block.Language)}, nil
	}
	restorePermissions, err := e.prepareWorkDir()
	if err != nil {
		return Outcome{}, toolgate.NoEffect(err)
	}
	// Through a Root, since an earlier script may have left links that lead out of the folder.
	root, err := os.OpenRoot(e.WorkDir)
	if err != nil {
		return Outcome{}, toolgate.NoEffect(err)
	}
	defer root.Close()

	name := filepath.FromSlash(block.filename())
	if name != "" {
		if err := saveAs(root, name, block.Code); err != nil {
			return Outcome{1, fmt.Sprintf("the script was not run, since it cannot be saved as %.200q: %v", name, err)}, nil
		}
	} else {
		name, err = saveUnnamed(root, extension, block.Code)
		if err != nil {
			return Outcome{}, toolgate.NoEffect(err)
		}
		defer root.Remove(name)
	}
	defer restorePermissions() // before the script is removed, which needs them
	return e.execute(ctx, interpreter, "./"+filepath.ToSlash(name))
}

func (e *executor) interpreter(language string) (program, extension string) {
	switch strings.ToLower(language) {
	case "python", "python3", "py":
		return e.Python, ".py"
	case "sh", "shell":
		return "sh", ".sh"
	case "bash":
		return "bash", ".sh"
	}
	return "", ""
}

func saveAs(root *os.Root, name, code string) error {
	if !filepath.IsLocal(name) {
		return errors.New("that is not in the work folder")
	}
	if err := prepareFolders(root, filepath.Dir(name)); err != nil {
		return err
	}
	// What is there is replaced, never opened: it may be a link, or a pipe that would block.
	if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return create(root, name, code)
}

// saveUnnamed names a file after its code, so that the same script gives the same traceback.
func saveUnnamed(root *os.Root, extension, code string) (string, error) {
	sum := sha256.Sum256([]byte(code))
	for n := 0; ; n++ {
		name := fmt.Sprintf("tmp_code_%x_%d%s", sum[:4], n, extension)
		if err := create(root, name, code); !errors.Is(err, fs.ErrExist) {
			return name, err
		}
	}
}

func create(root *os.Root, name, code string) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(code)
	// A default ACL that a script set on the folder could have left the new file unreadable.
	_ = file.Chmod(0o644) // some file systems have no permissions
	return errors.Join(err, file.Close())
}
