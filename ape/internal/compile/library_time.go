package compile

import (
	"time"

	"github.com/toolgate/toolgate/ape/internal/value"
)

func timeLibrary() map[string]*builtin {
	return map[string]*builtin{
		"date": {"time", func(c site, args []*expr) *expr {
			x := args[0]
			if !x.is(value.String) {
				x = c.accept(x, value.Date, value.DateTime)
			}
			return apply1(value.DateType, c.pos, x, func(m *machine, v value.Value) value.Value {
				if v = m.moment(v); v.Kind() == value.Date {
					return v
				}
				return value.OfDate(v.Time().In(m.program.settings.Zone))
			})
		}},
		"add_days": {"time days", func(c site, args []*expr) *expr {
			x := c.accept(args[0], value.Date, value.DateTime)
			return apply2(x.typ, c.pos, x, c.convert(args[1], value.IntegerType), func(m *machine, v, days value.Value) value.Value {
				return addHours(m, m.moment(v), value.Calculate("*", days, value.OfInt(24)), days)
			})
		}},
		"add_hours":     typed("time hours", value.DateTimeType, addHours, value.DateTimeType, value.IntegerType),
		"days_between":  elapsed(24 * 60 * 60),
		"hours_between": elapsed(60 * 60),
	}
}

// moment returns a Date or a DateTime, which an Any holds as text.
func (m *machine) moment(v value.Value) value.Value {
	switch {
	case v.Kind() != value.String:
		return expect(v, value.Date, value.DateTime)
	case len(v.Str()) == len(time.DateOnly):
		return m.cast(v, value.DateType)
	}
	return m.cast(v, value.DateTimeType)
}

func addHours(_ *machine, v, hours, _ value.Value) value.Value {
	const farthest = 10_000 * 366 * 24
	t := v.Time()
	moved := time.Unix(t.Unix()+min(max(hours.Int(), -farthest), farthest)*60*60, int64(t.Nanosecond())).In(t.Location())
	if moved.Year() < 0 || moved.Year() > 9999 {
		value.Failf("the date is outside the years 0 to 9999")
	}
	if v.Kind() == value.Date {
		return value.OfDate(moved)
	}
	return value.OfTime(moved)
}

// elapsed returns a builtin for the time from one moment to another, in units of some seconds.
func elapsed(unit int64) *builtin {
	return &builtin{"from to", func(c site, args []*expr) *expr {
		from, to := c.comparable(c.pos, c.present(args[0]), c.present(args[1]))
		from, to = c.accept(from.as(from.typ.NotNull()), value.Date, value.DateTime), c.accept(to.as(to.typ.NotNull()), value.Date, value.DateTime)
		return apply2(value.DecimalType, c.pos, from, to, func(m *machine, from, to value.Value) value.Value {
			a, b := m.moment(from).Time(), m.moment(to).Time()
			seconds := value.ToDecimal(value.OfInt(b.Unix() - a.Unix()))
			if nanos := b.Nanosecond() - a.Nanosecond(); nanos != 0 {
				seconds = value.Calculate("+", seconds, value.Billionths(int64(nanos)))
			}
			return value.Calculate("/", seconds, value.OfInt(unit))
		})
	}}
}
