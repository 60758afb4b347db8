package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/store"
)

// tokenLifetime is how long a person's token lasts unless --expires says otherwise.
const tokenLifetime = 90 * 24 * time.Hour

func (a *app) usersCommand() *cobra.Command {
	cmd := a.usersListCommand()
	cmd.Use, cmd.Short = "users", "Create, list and revoke the people who use the dashboard"
	cmd.Long = `Create, list and revoke the people who use the dashboard and its API. Once there is a user, everyone
must sign in. A viewer reads, an approver also decides calls, and an admin also manages keys and users.
A change applies from the person's next request.`
	cmd.Example = `  toolgate users create ann@example.com --role approver
  toolgate users update ann@example.com --role viewer
  toolgate users revoke ann@example.com`
	cmd.Args = cobra.NoArgs
	cmd.AddCommand(a.usersCreateCommand(), a.usersListCommand(), a.usersUpdateCommand(), a.usersRotateCommand(),
		a.userActionCommand("sign-out", "Sign a user out of every browser", store.Users.SignOut),
		a.userActionCommand("revoke", "End a user's token and sign-ins, and let them in no more", store.Users.Revoke),
		a.userActionCommand("restore", "Let a revoked user in again; their old token stays void", store.Users.Restore))
	return cmd
}

// userFlags are a user's settings. Only those that are given change them.
type userFlags struct {
	role    choice
	expires expiry
}

func newUserFlags(cmd *cobra.Command) *userFlags {
	f := new(userFlags)
	for _, role := range store.Roles() {
		f.role.among = append(f.role.among, string(role))
	}
	f.role.register(cmd, "role", "what the token allows")
	cmd.Flags().Var(&f.expires, "expires", "end the token after this long, like 30d, at the end of a date (UTC), or never; a new one lasts 90d")
	return f
}

func (f *userFlags) apply(user *store.User) {
	user.Role = cmp.Or(store.Role(f.role.value), user.Role)
	setIf(f.expires.given, &user.Expires, f.expires.at)
}

func (f *userFlags) applyToNewToken(user *store.User) {
	user.Expires = time.Now().UTC().Add(tokenLifetime).Truncate(time.Second)
	f.apply(user)
}

func (a *app) usersCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME", Short: "Make a user, and print their token once", Args: takes(1, 1)}
	flags := newUserFlags(cmd)
	cmd.MarkFlagRequired("role")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		user := store.User{Name: args[0]}
		flags.applyToNewToken(&user)
		if err := user.Validate(); err != nil {
			return usagef("%v", err)
		}
		return a.withUsers(cmd.Context(), user.Name, func(users store.Users) error { return a.showToken(users.Create(cmd.Context(), user)) })
	}
	return cmd
}

func (a *app) usersRotateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rotate NAME", Short: "Replace a user's token, sign them out, and print the new one once", Args: takes(1, 1)}
	flags := newUserFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withUsers(cmd.Context(), args[0], func(users store.Users) error {
			return a.showToken(users.Rotate(cmd.Context(), args[0], flags.applyToNewToken))
		})
	}
	return cmd
}

func (a *app) showToken(token string, err error) error {
	if err == nil {
		a.stdout.line(plain(token))
		a.stderr.line(dim("Only a hash of this token is stored, so it cannot be shown again."))
	}
	return err
}

func (a *app) usersUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "update NAME", Short: "Change the role or the expiry of a user's token", Args: takes(1, 1)}
	flags := newUserFlags(cmd)
	cmd.MarkFlagsOneRequired("role", "expires")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withUsers(cmd.Context(), args[0], func(users store.Users) error { return users.Update(cmd.Context(), args[0], flags.apply) })
	}
	return cmd
}

func (a *app) userActionCommand(name, short string, act func(store.Users, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " NAME", Short: short, Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withUsers(cmd.Context(), args[0], func(users store.Users) error { return act(users, cmd.Context(), args[0]) })
		},
	}
}

func (a *app) withUsers(ctx context.Context, name string, use func(store.Users) error) error {
	if err := a.checkConfigExists(); err != nil {
		return err
	}
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	err = use(db.Users().By(shellUser()))
	if errors.Is(err, store.ErrNoUser) || errors.Is(err, store.ErrUserExists) || errors.Is(err, store.ErrRevoked) {
		return fmt.Errorf("%q: %w; to list them: %s", name, err, a.commandLine("users", "list"))
	}
	return err
}

// shellUser names the author of a change that a command makes, so that nobody takes them for a user of the dashboard.
func shellUser() string { return userName() + " (command line)" }

func (a *app) usersListCommand() *cobra.Command {
	return listing[*store.User]{
		read:  func(ctx context.Context, db *store.Store) ([]*store.User, error) { return db.Users().List(ctx) },
		table: userTable,
		none: func() string {
			return "There are no users; make one with: " + a.commandLine("users", "create", "NAME", "--role", "admin")
		},
	}.command(a, "list", "List the users")
}

func userTable(users []*store.User) table {
	t := table{headings: []string{"NAME", "STATE", "ROLE", "CREATED", "EXPIRES"}}
	for _, u := range users {
		t.rows = append(t.rows, []string{u.Name, string(u.State()), cmp.Or(string(u.Role), "from the config"), dateCell(u.Created), dateCell(u.Expires)})
	}
	return t
}

func dateCell(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Format(time.DateOnly)
}

func (a *app) changesCommand() *cobra.Command {
	return listing[store.Change]{
		read:  func(ctx context.Context, db *store.Store) ([]store.Change, error) { return db.Changes(ctx, 0, 0) },
		table: changeTable,
		none:  func() string { return "Nothing has been changed." },
	}.command(a, "changes", "List who changed which key or user, newest first")
}

func changeTable(changes []store.Change) table {
	t := table{headings: []string{"TIME", "BY", "ACTION", "SUBJECT", "DETAIL"}}
	for _, c := range changes {
		t.rows = append(t.rows, []string{c.Time.Local().Format(time.DateTime), cmp.Or(c.By, "a program"), c.Action, c.Subject, c.Detail})
	}
	return t
}
