package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/store"
)

// A listing is a command that prints what a store has, as a table or as JSON.
type listing[T any] struct {
	read  func(context.Context, *store.Store) ([]T, error)
	table func([]T) table
	none  func() string // is said if there is nothing
	// remark, if set, returns what to say of an item below the table, or "".
	remark func(T) string
}

// items creates no store if there is none.
func (l listing[T]) items(ctx context.Context, a *app) ([]T, error) {
	opened, err := a.existingStore(ctx)
	if db, ok := opened.(*store.Store); ok && err == nil {
		return l.read(ctx, db)
	}
	return []T{}, err
}

func (l listing[T]) command(a *app, use, short string) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: takes(0, 0)}
	asJSON := cmd.Flags().Bool("json", false, "print the list as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		items, err := l.items(cmd.Context(), a)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return a.stdout.json(items)
		case len(items) == 0:
			a.stderr.line(plain(l.none()))
		default:
			a.stdout.table(l.table(items))
			l.printRemarks(a, items)
		}
		return nil
	}
	return cmd
}

func (l listing[T]) printRemarks(a *app, items []T) {
	if l.remark == nil {
		return
	}
	for _, item := range items {
		if text := l.remark(item); text != "" {
			a.stdout.line(plain(text))
		}
	}
}
