package mcptool

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"sync"

	"github.com/toolgate/toolgate/internal/textfile"
)

// A lockFile keeps, between starts, the digest of the definition that each tool of one server is held
// to. It is a JSON object of servers, each an object of tools and their digests.
type lockFile struct {
	path   string // empty if nothing is kept
	server string
}

const maxLockFileBytes = 16 << 20

// lockFileWrites orders the writers of this process. Those of other processes replace the file whole,
// so at worst an entry is lost, and is written again at the next start.
var lockFileWrites sync.Mutex

func (f lockFile) readAll() (map[string]map[string]string, error) {
	if f.path == "" {
		return nil, nil
	}
	text, err := textfile.Read(f.path, maxLockFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var servers map[string]map[string]string
	if err == nil {
		err = json.Unmarshal(text, &servers)
	}
	if err != nil {
		return nil, fmt.Errorf("the definitions in %s cannot be read; restore that file, or delete it to accept all: %w", f.path, err)
	}
	return servers, nil
}

// read returns the digests by the server's names for its tools.
func (f lockFile) read() (map[string]string, error) {
	servers, err := f.readAll()
	return servers[f.server], err
}

// add writes the digests of the tools that the file lacks.
func (f lockFile) add(digests map[string]string) error {
	return f.update(func(kept map[string]string) {
		for name, digest := range digests {
			if kept[name] == "" {
				kept[name] = digest
			}
		}
	})
}

// update writes only if edit changes something, so a folder that has a complete file may be read-only.
func (f lockFile) update(edit func(digests map[string]string)) error {
	if f.path == "" {
		return nil
	}
	lockFileWrites.Lock()
	defer lockFileWrites.Unlock()
	servers, err := f.readAll()
	if err != nil {
		return err
	}
	digests := map[string]string{}
	maps.Copy(digests, servers[f.server])
	edit(digests)
	if maps.Equal(digests, servers[f.server]) {
		return nil
	}
	edited := map[string]map[string]string{}
	maps.Copy(edited, servers)
	edited[f.server] = digests
	text, _ := json.MarshalIndent(edited, "", "  ") // it has only text
	return textfile.Replace(f.path, append(text, '\n'))
}
