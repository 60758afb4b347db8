package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/report"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

func (a *app) keysCommand() *cobra.Command {
	cmd := a.keysListCommand()
	cmd.Use, cmd.Short = "keys", "Create, list, update, rotate and revoke the gateway's keys"
	cmd.Long = `Create, list, update, rotate and revoke the gateway's keys. A change applies from the key's next request,
on every instance that shares the store.

A key is shown once, and stored as a hash. "toolgate mcp --listen" accepts the same keys.
A revoked key's name cannot be used again. Under --rpm, a minute's requests may come at once,
and are regained evenly. --model also covers a request's fallbacks and advisors.

"toolgate spend --by owner" shows what each key has spent. The run that the key shop names
with "Toolgate-Run: r1" is shop:r1 in other commands.`
	cmd.Example = `  toolgate keys create shop --budget 20 --day 5 --rpm 600 --model 'claude-sonnet-*'
  toolgate keys update shop --budget 50 --day none
  toolgate keys rotate shop --grace 1h
  toolgate keys revoke shop`
	cmd.Args = cobra.NoArgs
	cmd.AddCommand(a.keysCreateCommand(), a.keysListCommand(), a.keysUpdateCommand(), a.keysRotateCommand(), a.keysRevokeCommand())
	return cmd
}

// keyFlags are a key's settings. Only those that are given change it.
type keyFlags struct {
	cmd                     *cobra.Command
	caps                    map[string]*string
	perMinute               uint32
	policy                  string
	expires                 expiry
	models, context, header []string
}

var keyCaps = []struct {
	flag, usage string
	of          func(*spend.Budget) *spend.USD
}{
	{"budget", "the most `USD` that the key may ever spend", func(b *spend.Budget) *spend.USD { return &b.Total }},
	{"month", "the most `USD` in a month (UTC)", func(b *spend.Budget) *spend.USD { return &b.Month }},
	{"day", "the most `USD` in a day (UTC)", func(b *spend.Budget) *spend.USD { return &b.Day }},
	{"run", "the most `USD` in one run", func(b *spend.Budget) *spend.USD { return &b.Run }},
	{"call", "the most `USD` for one model call", func(b *spend.Budget) *spend.USD { return &b.Call }},
	{"allowance", "the `USD` to hold for a request whose cost has no bound, as with server tools", func(b *spend.Budget) *spend.USD { return &b.Allowance }},
}

func newKeyFlags(cmd *cobra.Command) *keyFlags {
	f, flags := &keyFlags{cmd: cmd, caps: map[string]*string{}}, cmd.Flags()
	flags.SortFlags = false
	for _, c := range keyCaps {
		f.caps[c.flag] = flags.String(c.flag, "", c.usage+"; none removes it")
	}
	flags.Uint32Var(&f.perMinute, "rpm", 0, "allow `N` requests a minute; 0 is no limit")
	flags.StringSliceVar(&f.models, "model", nil, "allow only this `MODEL`, where a final * matches any ending; repeatable")
	flags.StringVar(&f.policy, "policy", "", "put the key under the config's policy of this `NAME`, in place of its own rules")
	flags.StringArrayVar(&f.context, "context", nil, "what contracts know of the key's requests, as `KEY=VALUE`; repeatable")
	flags.StringSliceVar(&f.header, "allow-context", nil, "let a request set this `KEY`; repeatable")
	flags.Var(&f.expires, "expires", "end the key after this long, like 90d, at the end of a date (UTC), or never")
	return f
}

// change returns what the flags do to a key. A list replaces the old one, and "" empties it.
func (f *keyFlags) change() (func(*store.Key), error) {
	given := f.cmd.Flags().Changed
	amounts, values := map[string]spend.USD{}, map[string]string{}
	for flag, text := range f.caps {
		if given(flag) && *text != "none" {
			amount, err := spend.ParseStated(*text)
			if err != nil {
				return nil, usagef("--%s: %v", flag, err)
			}
			amounts[flag] = amount
		}
	}
	for _, pair := range f.context {
		if name, text, ok := strings.Cut(pair, "="); ok && name != "" {
			values[name] = text
		} else if pair != "" {
			return nil, usagef("--context %s: write it as KEY=VALUE", pair)
		}
	}
	return func(key *store.Key) {
		for _, c := range keyCaps {
			setIf(given(c.flag), c.of(&key.Budget), amounts[c.flag])
		}
		setIf(given("rpm"), &key.PerMinute, int(f.perMinute))
		setIf(f.expires.given, &key.Expires, f.expires.at)
		setIf(given("policy"), &key.Policy, f.policy)
		setIf(given("model"), &key.Models, f.models)
		setIf(given("context"), &key.Context, values)
		setIf(given("allow-context"), &key.HeaderContext, f.header)
	}, nil
}

// keyChange also refuses a policy that the config lacks.
func (a *app) keyChange(flags *keyFlags) (func(*store.Key), error) {
	if flags.policy != "" {
		cfg, err := a.optionalConfig()
		if err == nil {
			_, err = cfg.UnderPolicy(flags.policy)
		}
		if err != nil {
			return nil, err
		}
	}
	return flags.change()
}

func setIf[T any](given bool, field *T, value T) {
	if given {
		*field = value
	}
}

// keyCommand makes a command that does something to a key, and returns its secret if it has a new one.
func (a *app) keyCommand(verb, short string, act func(ctx context.Context, keys *store.Keys, name string) (secret string, _ error)) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME", Short: short, Args: takes(1, 1), ValidArgsFunction: firstArgument(a.completeKey)}
	asJSON := cmd.Flags().Bool("json", false, "print the key as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, name := cmd.Context(), args[0]
		if err := a.checkConfigExists(); err != nil {
			return err
		}
		db, err := a.openStore(ctx)
		if err != nil {
			return err
		}
		secret, err := act(ctx, db.Keys().By(shellUser()), name)
		if errors.Is(err, store.ErrNoKey) || errors.Is(err, store.ErrKeyExists) || errors.Is(err, store.ErrRevoked) {
			return fmt.Errorf("%q: %w; to list them: %s", name, err, a.commandLine("keys", "list"))
		} else if err != nil {
			return err
		}
		if *asJSON {
			key, err := report.FindKey(ctx, db, name)
			key.Secret = secret
			return cmp.Or(a.stdout.json(key), err) // the secret is printed whatever else fails
		}
		if secret != "" {
			a.stdout.line(plain(secret))
			a.stderr.line(dim("Only a hash of this key is stored, so it cannot be shown again."))
		}
		return nil
	}
	return cmd
}

func (a *app) keysCreateCommand() *cobra.Command {
	var flags *keyFlags
	cmd := a.keyCommand("create", "Make a key, and print it once", func(ctx context.Context, keys *store.Keys, name string) (string, error) {
		change, err := a.keyChange(flags)
		if err != nil {
			return "", err
		}
		key := store.Key{Name: name}
		change(&key)
		if err := key.Validate(); err != nil {
			return "", usagef("%v", err)
		}
		secret, err := keys.Create(ctx, key)
		if err == nil && !key.Budget.NeedsStore() {
			a.warn("the key has no budget of its own; to give it one: " + a.commandLine("keys", "update", name, "--budget", "10"))
		}
		return secret, err
	})
	cmd.ValidArgsFunction, flags = cobra.NoFileCompletions, newKeyFlags(cmd)
	return cmd
}

func (a *app) keysUpdateCommand() *cobra.Command {
	var flags *keyFlags
	cmd := a.keyCommand("update", "Change a key's budgets, limits, context or expiry", func(ctx context.Context, keys *store.Keys, name string) (string, error) {
		change, err := a.keyChange(flags)
		if err != nil {
			return "", err
		}
		return "", keys.Update(ctx, name, change)
	})
	flags = newKeyFlags(cmd)
	return cmd
}

func (a *app) keysRotateCommand() *cobra.Command {
	var grace age
	cmd := a.keyCommand("rotate", "Give a key a new secret, and print it once", func(ctx context.Context, keys *store.Keys, name string) (string, error) {
		return keys.Rotate(ctx, name, time.Duration(grace))
	})
	cmd.Flags().Var(&grace, "grace", "let the old secret work for this long, like 1h or 7d; without it, it ends at once")
	return cmd
}

func (a *app) keysRevokeCommand() *cobra.Command {
	return a.keyCommand("revoke", "End a key for good", func(ctx context.Context, keys *store.Keys, name string) (string, error) {
		return "", keys.Revoke(ctx, name)
	})
}

func (a *app) keysListCommand() *cobra.Command {
	return a.keyListing().command(a, "list", "List the keys and what they have spent")
}

func (a *app) keyListing() listing[report.Key] {
	return listing[report.Key]{
		read:  report.Keys,
		table: keyTable,
		remark: func(key report.Key) string {
			if key.Changing == "" {
				return ""
			}
			return key.Name + ": " + key.CacheAdvice()
		},
		none: func() string {
			return "There are no keys; make one with: " + a.commandLine("keys", "create", "NAME", "--budget", "10")
		},
	}
}

func keyTable(reports []report.Key) table {
	t := table{headings: []string{"NAME", "STATE", "CREATED", "SPENT", "LEFT", "SAVED", "CAPS", "RPM", "MODELS", "EXPIRES", "POLICY"}, right: []int{3, 4, 5, 7}}
	for _, r := range reports {
		left, rate := "-", "-"
		setIf(r.PerMinute > 0, &rate, strconv.Itoa(r.PerMinute))
		if r.Remaining != nil {
			left = "$" + r.Remaining.String()
		}
		var caps []string
		for _, c := range keyCaps {
			if amount := *c.of(&r.Budget); amount != 0 {
				caps = append(caps, c.flag+" $"+max(amount, 0).String())
			}
		}
		t.rows = append(t.rows, []string{r.Name, string(r.State()), dateCell(r.Created), "$" + r.Spent.String(), left, money(r.Saved),
			cmp.Or(strings.Join(caps, ", "), "-"), rate, cmp.Or(strings.Join(r.Models, ", "), "all"), dateCell(r.Expires), cmp.Or(r.Policy, "-")})
	}
	return t
}
