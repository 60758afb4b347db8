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

	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

func (a *app) keysCommand() *cobra.Command {
	cmd := a.keysListCommand()
	cmd.Use, cmd.Short = "keys", "Create, list, update and revoke the gateway's keys"
	cmd.Long = `Create, list, update and revoke the gateway's keys. A change applies from the key's next request,
on every instance that shares the store.`
	cmd.Example = `  toolgate keys create shop --budget 20 --day 5 --rpm 600 --model 'claude-sonnet-*'
  toolgate keys update shop --budget 50 --day none
  toolgate keys revoke shop`
	cmd.Args = cobra.NoArgs
	cmd.AddCommand(a.keysCreateCommand(), a.keysListCommand(), a.keysUpdateCommand(), a.keysRevokeCommand())
	return cmd
}

// keyFlags are a key's settings. Only those that are given change it.
type keyFlags struct {
	cmd                     *cobra.Command
	caps                    map[string]*string
	perMinute               uint32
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
	flags.StringArrayVar(&f.context, "context", nil, "what contracts know of the key's requests, as `KEY=VALUE`; repeatable")
	flags.StringSliceVar(&f.header, "allow-context", nil, "let the Toolgate-Context header set this `KEY`; repeatable")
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
		setIf(given("model"), &key.Models, f.models)
		setIf(given("context"), &key.Context, values)
		setIf(given("allow-context"), &key.HeaderContext, f.header)
	}, nil
}

func setIf[T any](given bool, field *T, value T) {
	if given {
		*field = value
	}
}

func (a *app) keysCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME", Short: "Make a key, and print it once", Args: takes(1, 1)}
	flags := newKeyFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change, err := flags.change()
		if err != nil {
			return err
		}
		key := store.Key{Name: args[0]}
		change(&key)
		if err := key.Validate(); err != nil {
			return usagef("%v", err)
		}
		return a.withKeys(cmd.Context(), key.Name, func(keys *store.Keys) error {
			secret, err := keys.Create(cmd.Context(), key)
			if err != nil {
				return err
			}
			a.stdout.line(plain(secret))
			a.stderr.line(dim("Only a hash of this key is stored, so it cannot be shown again."))
			if !key.Budget.NeedsStore() {
				a.warn("the key has no budget of its own; to give it one: " + a.commandLine("keys", "update", key.Name, "--budget", "10"))
			}
			return nil
		})
	}
	return cmd
}

func (a *app) keysUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "update NAME", Short: "Change a key's budgets, limits or context", Args: takes(1, 1), ValidArgsFunction: firstArgument(a.completeKey)}
	flags := newKeyFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change, err := flags.change()
		if err != nil {
			return err
		}
		return a.withKeys(cmd.Context(), args[0], func(keys *store.Keys) error { return keys.Update(cmd.Context(), args[0], change) })
	}
	return cmd
}

func (a *app) keysRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke NAME", Short: "End a key for good", Args: takes(1, 1), ValidArgsFunction: firstArgument(a.completeKey),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withKeys(cmd.Context(), args[0], func(keys *store.Keys) error { return keys.Revoke(cmd.Context(), args[0]) })
		},
	}
}

func (a *app) withKeys(ctx context.Context, name string, use func(*store.Keys) error) error {
	if err := a.checkConfigExists(); err != nil {
		return err
	}
	db, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	if err = use(db.Keys()); errors.Is(err, store.ErrNoKey) || errors.Is(err, store.ErrKeyExists) {
		err = fmt.Errorf("%q: %w; to list them: %s", name, err, a.commandLine("keys", "list"))
	}
	return err
}

// A keyReport is a key and what it has spent, upper bounds included.
type keyReport struct {
	*store.Key
	Spent     spend.USD  `json:"spent_usd"`
	Remaining *spend.USD `json:"remaining_usd"`
}

func (a *app) keysListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the keys and what they have spent", Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			reports, err := a.keyReports(cmd.Context())
			switch {
			case err != nil:
				return err
			case asJSON:
				return a.stdout.json(reports)
			case len(reports) == 0:
				a.stderr.line(plain("There are no keys; make one with: " + a.commandLine("keys", "create", "NAME", "--budget", "10")))
			default:
				a.stdout.table(keyTable(reports))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the keys as JSON")
	return cmd
}

func (a *app) keyReports(ctx context.Context) ([]keyReport, error) {
	reports := []keyReport{}
	opened, err := a.existingStore(ctx)
	db, ok := opened.(*store.Store)
	if err != nil || !ok {
		return reports, err
	}
	keys, err := db.Keys().List(ctx)
	if err != nil {
		return nil, err
	}
	meter := spend.NewMeter(db.Ledger(), nil)
	for _, key := range keys {
		balance, err := meter.Balance(ctx, key.Budget)
		if err != nil {
			return nil, err
		}
		reports = append(reports, keyReport{key, balance.Total.Spent, balance.Remaining()})
	}
	return reports, nil
}

func keyTable(reports []keyReport) table {
	t := table{headings: []string{"NAME", "STATE", "CREATED", "SPENT", "LEFT", "CAPS", "RPM", "MODELS"}, right: []int{3, 4, 6}}
	for _, r := range reports {
		state, left, rate := "active", "-", "-"
		setIf(!r.Revoked.IsZero(), &state, "revoked")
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
		t.rows = append(t.rows, []string{r.Name, state, r.Created.Format(time.DateOnly), "$" + r.Spent.String(), left,
			cmp.Or(strings.Join(caps, ", "), "-"), rate, cmp.Or(strings.Join(r.Models, ", "), "all")})
	}
	return t
}
