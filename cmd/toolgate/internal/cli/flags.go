package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/spend"
)

// A choice is a flag whose value is one of a few words.
type choice struct {
	value string
	among []string
}

func (c *choice) register(cmd *cobra.Command, name, usage string) {
	cmd.Flags().Var(c, name, usage)
	cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.among, cobra.ShellCompDirectiveNoFileComp))
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.among, "|") }

func (c *choice) Set(text string) error {
	if !slices.Contains(c.among, text) {
		return fmt.Errorf("the choices are %s", strings.Join(c.among, ", "))
	}
	c.value = text
	return nil
}

// pairs is a flag that is given KEY=VALUE any number of times.
type pairs map[string]string

func (p *pairs) String() string { return "" }
func (p *pairs) Type() string   { return "KEY=VALUE" }

func (p *pairs) Set(text string) error {
	key, value, ok := strings.Cut(text, "=")
	if _, repeated := (*p)[key]; !ok || key == "" || repeated {
		return errors.New("write it as KEY=VALUE, with each key once")
	}
	if *p == nil {
		*p = pairs{}
	}
	(*p)[key] = value
	return nil
}

// A day is a flag whose value is a date in UTC.
type day struct{ time.Time }

func (d *day) Type() string { return "DATE" }

func (d *day) String() string {
	if d.IsZero() {
		return ""
	}
	return d.Format(time.DateOnly)
}

func (d *day) Set(text string) (err error) {
	if d.Time, err = time.Parse(time.DateOnly, text); err != nil {
		return errors.New("write a date as year, month and day, like 2027-01-31")
	}
	return nil
}

// A period is the flags --since and --until, which both take in their whole day.
type period struct{ since, until day }

func (p *period) register(cmd *cobra.Command) {
	cmd.Flags().Var(&p.since, "since", "start with this date (UTC), such as 2027-01-31")
	cmd.Flags().Var(&p.until, "until", "end with this date")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !p.until.IsZero() && p.until.Before(p.since.Time) {
			return usagef("--until is before --since")
		}
		return nil
	}
}

// bounds returns the first instant in the period and the first after it. An open end is zero.
func (p *period) bounds() (start, end time.Time) {
	if !p.until.IsZero() {
		end = p.until.AddDate(0, 0, 1)
	}
	return p.since.Time, end
}

// An age is a flag whose value is a positive duration, which may be in days.
type age time.Duration

func (a *age) Type() string { return "AGE" }

func (a *age) String() string {
	if *a == 0 {
		return ""
	}
	return time.Duration(*a).String()
}

func (a *age) Set(text string) error {
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		text = fmt.Sprint(24*days, "h")
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return errors.New("write a positive age with its unit, like 90d or 12h")
	}
	*a = age(d)
	return nil
}

// dollars is a cap given as a flag: 0 if it is absent, and [spend.Nothing] if it is zero.
type dollars spend.USD

func (d *dollars) Type() string { return "USD" }

func (d *dollars) Set(text string) error {
	amount, err := spend.ParseStated(text)
	*d = dollars(amount)
	return err
}

func (d *dollars) String() string {
	if *d == 0 {
		return ""
	}
	return max(spend.USD(*d), 0).String()
}

func contextFlag(cmd *cobra.Command, pairs *[]string) {
	cmd.Flags().StringArrayVar(pairs, "context", nil, "give contracts a `KEY=VALUE` that the model cannot set; repeatable")
}
