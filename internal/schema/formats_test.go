package schema_test

import "testing"

// The formats of Pydantic and Zod are also tested against those libraries, with the commands.
func TestFormats(t *testing.T) {
	for _, v := range []verdicts{
		{`{"format":"email"}`, `"a@b.co"`, `"@b.co" "é@b.co"`},
		{`{"format":"idn-email"}`, `"é@bücher.de"`, `"é" "a@b@c" "a\u00a0@b.co"`},
		{`{"format":"idn-hostname"}`, `"bücher.de"`, `"-a.de" "a..de" ""`},
		{`{"format":"ipv4"}`, `"1.2.3.4"`, `"+1.2.3.4" "1.2.3.-0"`},
		{`{"format":"time"}`, `"09:30:00Z" "09:30:00-05:00" "09:30:00.5+01:00"`, `"09:30:00" "+9:30:00Z" "09:30:00++1:00"`},
		{`{"format":"date-time"}`, `"2027-01-31T09:30:00Z" "2027-01-31T09:30:00-05:00"`, `"2027-01-31T09:30:00" "2027-01-31T+9:30:00Z"`},
		{`{"format":"date-time","pattern":"^2027"}`, `"2027-01-31T09:30:00Z"`, `"2027-01-31T09:30:00"`},
		{`{"format":"date-time","pattern":"^2027.*$"}`, `"2027-01-31T09:30"`, `"2027-02-30T09:30" "2027-01-31T25:30" "2027"`},
		{`{"format":"ipv4network"}`, `"10.0.0.0/8" "10.0.0.0/255.0.0.0" "10.0.0.1"`, `"10.0.0.1/8" "10.0.0.0/33" "::/0" "x" "x/8"`},
		{`{"format":"no-such-format"}`, `"x"`, ``},
	} {
		v.check(t)
	}
}
