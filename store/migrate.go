package store

import (
	"embed"
	"fmt"
	"io/fs"
)

// Format N is what the first N files of a dialect's folder make. A released file never changes.
//
//go:embed migrations
var migrationFiles embed.FS

type migrations []string

func migrationsOf(dialect string) migrations {
	names, _ := fs.Glob(migrationFiles, "migrations/"+dialect+"/*.sql") // sorted; the pattern is valid
	return names
}

// behind reports whether a store of this format needs migrating.
func (m migrations) behind(format int) (bool, error) {
	if format > len(m) {
		return false, fmt.Errorf("%w (format %d; this release reads up to %d): upgrade to open it", ErrNewer, format, len(m))
	}
	if format < 0 {
		return false, fmt.Errorf("%w: its format is %d", ErrDamaged, format)
	}
	return format < len(m), nil
}

// upgrades has, for some formats, the step that moves rows after that format's file has run.
var upgrades = map[int]func(*tx) error{3: upgradeTo3}

// apply brings a store of that format up to date, in a transaction. The caller holds a lock, and
// read the format under it.
func (m migrations) apply(t *tx, format int, run func(script string) error) error {
	if behind, err := m.behind(format); !behind {
		return err
	}
	for i, name := range m[format:] {
		script, err := migrationFiles.ReadFile(name)
		if err == nil {
			err = run(string(script))
		}
		if upgrade := upgrades[format+i+1]; err == nil && upgrade != nil {
			err = upgrade(t)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
