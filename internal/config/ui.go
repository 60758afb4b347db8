package config

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
)

// UI is the section for "toolgate ui".
type UI struct {
	source

	URL            string   `yaml:"url" doc:"The address at which people reach the dashboard, such as https://toolgate.example.com. With it, everyone must sign in."`
	SignInLifetime Duration `yaml:"sign_in_lifetime" doc:"How long a browser stays signed in. The default is 12h."`
	OIDC           *OIDC    `yaml:"oidc" doc:"Lets people sign in through an OpenID Connect provider. The client's secret is read from TOOLGATE_OIDC_CLIENT_SECRET."`
}

func (u *UI) validate() Faults {
	if !u.has("url") {
		return nil
	}
	address, err := url.Parse(u.URL)
	if err != nil || !slices.Contains([]string{"http", "https"}, address.Scheme) || address.Host == "" ||
		!strings.EqualFold(strings.TrimSuffix(u.URL, "/"), address.Scheme+"://"+address.Host) {
		return Faults{u.start.faultf("url must be a scheme and a host with no path, such as https://toolgate.example.com")}
	}
	return nil
}

// OIDC describes an identity provider, and says who has which role.
type OIDC struct {
	source

	Issuer      string   `yaml:"issuer" doc:"The provider's address, such as https://accounts.google.com."`
	ClientID    string   `yaml:"client_id" doc:"The id under which the dashboard is registered with the provider."`
	Scopes      []string `yaml:"scopes" doc:"Scopes to ask for beside openid, email and profile, such as groups."`
	GroupsClaim string   `yaml:"groups_claim" doc:"The claim that lists a person's groups. The default is groups."`

	Admins    []People `yaml:"admins" doc:"Who may also manage keys and users: an e-mail address, *@DOMAIN, group:NAME or subject:ID."`
	Approvers []People `yaml:"approvers" doc:"Who may also decide calls, written as for admins."`
	Viewers   []People `yaml:"viewers" doc:"Who may read runs and spending, written as for admins."`
}

func (o *OIDC) validate() (faults Faults) {
	if !o.has("issuer") || !o.has("client_id") {
		return Faults{o.start.faultf("oidc needs an issuer and a client_id")}
	}
	if issuer, err := url.Parse(o.Issuer); err != nil || issuer.Scheme != "https" && (issuer.Scheme != "http" || !IsLoopback(issuer.Hostname())) {
		faults = append(faults, o.start.faultf("the issuer must be an https:// address, unless it is on this machine"))
	}
	if len(o.Admins)+len(o.Approvers)+len(o.Viewers) == 0 {
		faults = append(faults, o.start.faultf("oidc would let nobody in; list some people under admins, approvers or viewers"))
	}
	return faults
}

// IsLoopback reports whether a host is localhost or a loopback address.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// People are those whom an identity provider knows by an address, a domain, a group or a subject.
type People string

// UnmarshalText refuses what could match nobody.
func (p *People) UnmarshalText(text []byte) error {
	kind, name, _ := strings.Cut(string(text), ":")
	local, domain, _ := strings.Cut(string(text), "@")
	isNamed := (kind == "group" || kind == "subject") && name != "" && name == strings.TrimSpace(name)
	isAddress := local != "" && domain != "" && !strings.ContainsAny(strings.TrimPrefix(string(text), "*@"), "*:, ")
	if !isNamed && !isAddress {
		return fmt.Errorf("%q names nobody: write an e-mail address, *@DOMAIN, group:NAME or subject:ID", text)
	}
	*p = People(text)
	return nil
}

// JSONSchema describes the value for editors.
func (People) JSONSchema() *jsonschema.Schema { return &jsonschema.Schema{Type: "string"} }

// Include reports whether someone is among the people. The address is "" unless the provider has verified it.
func (p People) Include(subject, address string, groups []string) bool {
	if id, ok := strings.CutPrefix(string(p), "subject:"); ok {
		return id == subject
	}
	if group, ok := strings.CutPrefix(string(p), "group:"); ok {
		return slices.Contains(groups, group)
	}
	if domain, ok := strings.CutPrefix(string(p), "*@"); ok {
		return strings.HasSuffix(LowerASCII(address), "@"+LowerASCII(domain))
	}
	return LowerASCII(address) == LowerASCII(string(p))
}

// LowerASCII folds only A to Z. Unicode's folding would make one address of two, as it takes the Kelvin sign for k.
func LowerASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}
