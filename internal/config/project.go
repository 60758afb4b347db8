package config

// A project's id keeps its runs, batches and task queue apart from those of other projects that
// share its store or its Temporal server.
//
// The id must be the same on every machine and path, must survive edits of the config, and must
// differ between projects. Nothing that could be computed from the config or its path does all
// three, so the id is stored: in the config's "project" key, or else in a file beside the config.
// That file is written when the project first starts a run:
//
//   - With a store of its own, the project gets a random id, because many projects begin as
//     copies of one example.
//   - With TOOLGATE_STORE, copies of the project may already be deployed, and each writes its own
//     file. The id is then a digest of the project's files, so that they all write the same.

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/textfile"
	"github.com/toolgate/toolgate/journal"
)

// A ProjectID is the name under which a project's runs are stored.
type ProjectID string

// UnmarshalText accepts what can be part of a task queue's name.
func (id *ProjectID) UnmarshalText(text []byte) error {
	if !regexp.MustCompile(`^[\w.-]{1,100}$`).Match(text) {
		return fmt.Errorf("%.40q is not a project's id, which is 1 to 100 letters, digits, dots, hyphens or underscores", text)
	}
	*id = ProjectID(text)
	return nil
}

// ErrIDNotSaved means that a project's id could not be written, and so will change if the config is edited.
var ErrIDNotSaved = errors.New("the project's id could not be saved")

// IDFile returns the path of the file that holds the id of a config's project.
func IDFile(configPath string) string {
	return strings.TrimSuffix(configPath, filepath.Ext(configPath)) + ".id"
}

// StoredProject returns the config's project. Its ID is empty if it has none yet.
func (c *Config) StoredProject() (journal.Project, error) {
	id := c.Project
	if id == "" {
		var err error
		id, err = readID(IDFile(c.path))
		if err != nil {
			return journal.Project{}, err
		}
	}
	if id == "" {
		return journal.Project{}, nil
	}
	return c.projectWith(string(id)), nil
}

// EnsureProject is [Config.StoredProject], but gives the project an id if it has none. With the
// error [ErrIDNotSaved], which it returns once, the project can still be used.
func (c *Config) EnsureProject() (journal.Project, error) {
	project, err := c.StoredProject()
	if err != nil || project.ID != "" {
		return project, err
	}
	id := c.digestOfFiles()
	if StoreLocation(c.path) == DefaultStore(c.path) {
		id = randomID()
	}
	err = writeID(IDFile(c.path), id)
	if err != nil {
		c.Project = ProjectID(c.digestOfFiles())
		return c.projectWith(string(c.Project)), fmt.Errorf("%w in %s: %w", ErrIDNotSaved, IDFile(c.path), cmp.Or(errors.Unwrap(err), err))
	}
	return c.StoredProject() // another process may have written the file first
}

// CreateIDFile gives the project of a new config a random id, unless it has an id file.
func CreateIDFile(configPath string) error { return writeID(IDFile(configPath), randomID()) }

func (c *Config) projectWith(id string) journal.Project {
	path, _ := filepath.Abs(c.path) // the path is only informative
	return journal.Project{ID: id, Config: path}
}

const idBytes = 8

func randomID() string {
	random := make([]byte, idBytes)
	rand.Read(random) // it never fails
	return hex.EncodeToString(random)
}

// digestOfFiles covers the config, its APE files and its scripts, whatever their line ends.
func (c *Config) digestOfFiles() string {
	texts := [][]byte{c.text}
	for _, path := range c.sourceFiles() {
		text, _ := textfile.Read(path, maxFileBytes) // a missing file counts as empty
		texts = append(texts, text)
	}
	hash := sha256.New()
	for _, text := range texts {
		unix := strings.ReplaceAll(string(text), "\r\n", "\n")
		fmt.Fprintf(hash, "%d:%s", len(unix), unix)
	}
	return hex.EncodeToString(hash.Sum(nil)[:idBytes])
}

// sourceFiles returns the project's APE files, and the scripts that its commands name by a relative
// path. Other files that commands name may be logs or binaries, which differ between machines.
func (c *Config) sourceFiles() []string {
	scriptExtensions := []string{".sh", ".py", ".js", ".mjs", ".ts", ".rb", ".go", ".ps1"}
	var paths []string
	for _, file := range c.Contracts {
		paths = append(paths, file.Name)
	}
	for _, tool := range c.Tools {
		if tool.APE.Name != "" {
			paths = append(paths, tool.APE.Name)
		}
		command := tool.Command
		if tool.MCP != nil {
			command = tool.MCP.Command
		}
		for _, word := range command {
			if !filepath.IsAbs(word) && slices.Contains(scriptExtensions, filepath.Ext(word)) {
				paths = append(paths, filepath.Join(c.dir, word))
			}
		}
	}
	return paths
}

// readID returns "" if there is no such file.
func readID(path string) (ProjectID, error) {
	text, err := textfile.Read(path, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", Faults{unreadable(path, err)}
	}
	withoutComments := regexp.MustCompile(`#.*`).ReplaceAllString(string(text), "")
	var id ProjectID
	err = id.UnmarshalText([]byte(strings.TrimSpace(withoutComments)))
	if err != nil {
		return "", Faults{Position{File: path}.faultf("%v", err)}
	}
	return id, nil
}

const idFileComment = `# The id of this toolgate project. Its runs, batches and workers are found by it.
# Commit this file and deploy it with the config. Leave it out of a copy that is a new project.
`

// writeID creates the file unless it exists. No reader sees it half written.
func writeID(path, id string) error {
	temporary := path + "." + randomID()
	defer os.Remove(temporary)
	err := os.WriteFile(temporary, []byte(idFileComment+id+"\n"), 0o644)
	if err != nil {
		return err
	}
	err = os.Link(temporary, path)
	if err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(temporary, path) // the file system has no hard links
}
