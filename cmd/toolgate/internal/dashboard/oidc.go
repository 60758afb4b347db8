package dashboard

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"

	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/store"
)

// Sign-in through OpenID Connect is the authorization code flow with PKCE. The browser carries the
// attempt in a cookie, so any instance can finish it. The sign-in keeps who the provider said the
// person is, and their role is worked out from the config at each request.

const (
	attemptCookie   = "toolgate-oidc"
	attemptLifetime = 10 * time.Minute
)

// A provider is what discovery has found at an issuer.
type provider struct {
	*oidc.Provider
	issuer string
}

// An identity is what a provider said of a person.
type identity struct {
	Issuer  string   `json:"issuer"`
	Subject string   `json:"subject"`
	Email   string   `json:"email,omitempty"` // only if the provider has verified it
	Alias   string   `json:"alias,omitempty"` // a readable name, which proves nothing
	Groups  []string `json:"groups,omitempty"`
}

// read fills what is still missing from a set of claims.
func (id *identity) read(claims []byte, groupsClaim string) {
	claim := func(name string) gjson.Result { return gjson.GetBytes(claims, gjson.Escape(name)) }
	if id.Email == "" && claim("email_verified").String() == "true" { // some providers send it as a string
		id.Email = config.LowerASCII(claim("email").Str)
	}
	id.Alias = cmp.Or(id.Alias, claim("preferred_username").Str, claim("email").Str, claim("name").Str)
	if len(id.Groups) == 0 {
		for _, group := range claim(groupsClaim).Array() {
			id.Groups = append(id.Groups, group.String())
		}
	}
}

// userName is the name in the store, by which the person can be revoked.
func (id *identity) userName() string { return cmp.Or(id.Email, "subject:"+id.Subject) }

// person returns the highest role that the config gives, or [anyone] if it gives none.
func (id *identity) person(settings *config.OIDC) person {
	p := person{Name: id.userName()}
	if id.Email == "" && id.Alias != "" {
		p.Name = fmt.Sprintf("%.100s (%s)", id.Alias, p.Name)
	}
	among := func(list []config.People) bool {
		return slices.ContainsFunc(list, func(people config.People) bool { return people.Include(id.Subject, id.Email, id.Groups) })
	}
	switch {
	case settings == nil || settings.Issuer != id.Issuer:
	case among(settings.Admins):
		p.Role = store.Admin
	case among(settings.Approvers):
		p.Role = store.Approver
	case among(settings.Viewers):
		p.Role = store.Viewer
	}
	return p
}

func personOfClaims(claims []byte, settings *config.OIDC) (person, error) {
	var id identity
	if err := json.Unmarshal(claims, &id); err != nil {
		return person{}, err
	}
	if p := id.person(settings); p.Role != anyone {
		return p, nil
	}
	return person{}, store.ErrNoUser
}

// A flow is what one step of a sign-in needs to talk to the provider.
type flow struct {
	oauth2.Config
	provider *provider
	ctx      context.Context
}

// newFlow discovers the provider when it is first needed, so that the dashboard starts while it is down.
func (s *Server) newFlow(r *request) (*flow, error) {
	ctx := oidc.ClientContext(r.Context(), &http.Client{Timeout: 15 * time.Second})
	known := s.provider.Load()
	if known == nil || known.issuer != r.OIDC.Issuer {
		found, err := oidc.NewProvider(ctx, r.OIDC.Issuer)
		if err != nil {
			return nil, err
		}
		known = &provider{found, r.OIDC.Issuer}
		s.provider.Store(known)
	}
	return &flow{provider: known, ctx: ctx, Config: oauth2.Config{
		ClientID: r.OIDC.ClientID, ClientSecret: s.config.ClientSecret, Endpoint: known.Endpoint(),
		RedirectURL: s.publicOrigin(r.Settings) + "/oidc-callback", Scopes: append([]string{oidc.ScopeOpenID, "email", "profile"}, r.OIDC.Scopes...),
	}}, nil
}

func (s *Server) startOIDC(w http.ResponseWriter, r *request) error {
	if r.OIDC == nil {
		return errNoPage
	}
	next := ownPage(r.FormValue("next"))
	f, err := s.newFlow(r)
	if err != nil {
		return s.providerFailed(w, r, next, err)
	}
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	attempt := url.Values{"state": {state}, "nonce": {nonce}, "verifier": {verifier}, "next": {next}}
	s.setCookie(w, r, attemptCookie, attempt.Encode(), attemptLifetime)
	http.Redirect(w, r.Request, f.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), http.StatusFound)
	return nil
}

func (s *Server) finishOIDC(w http.ResponseWriter, r *request) error {
	if r.OIDC == nil {
		return errNoPage
	}
	attempt, _ := url.ParseQuery(s.readCookie(r, attemptCookie)) // one that is damaged has no state
	next := ownPage(attempt.Get("next"))
	refuse := func(why string) error { return s.render(w, r, http.StatusForbidden, signInView(r, next, why)) }
	if attempt.Get("state") == "" || attempt.Get("state") != r.FormValue("state") {
		return refuse("That sign-in took too long, or did not start in this browser at " + s.publicOrigin(r.Settings) + ". Try again.")
	}
	s.setCookie(w, r, attemptCookie, "", 0)
	if code := r.FormValue("error"); code != "" {
		return refuse(fmt.Sprintf("The identity provider did not sign you in: %.200s", cmp.Or(r.FormValue("error_description"), code)))
	}
	id, err := s.redeem(r, attempt)
	if err != nil {
		return s.providerFailed(w, r, next, err)
	}
	if p := id.person(r.OIDC); p.Role == anyone {
		return refuse(p.Name + " has no role here. An admin can give one under ui.oidc in the config.")
	}
	claims, err := json.Marshal(id)
	if err != nil {
		return err
	}
	secret, err := s.config.Store.Users().SignInWithClaims(r.Context(), id.userName(), claims, r.signInLifetime())
	if errors.Is(err, store.ErrRevoked) {
		return refuse(id.userName() + " has been revoked.")
	} else if err != nil {
		return err
	}
	s.setCookie(w, r, signInCookie, secret, r.signInLifetime())
	return r.redirect(w, next)
}

// redeem trades the provider's code for a verified identity.
func (s *Server) redeem(r *request, attempt url.Values) (*identity, error) {
	f, err := s.newFlow(r)
	if err != nil {
		return nil, err
	}
	tokens, err := f.Exchange(f.ctx, r.FormValue("code"), oauth2.VerifierOption(attempt.Get("verifier")))
	if err != nil {
		return nil, err
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, err := f.provider.Verifier(&oidc.Config{ClientID: f.ClientID}).Verify(f.ctx, raw)
	if err != nil {
		return nil, err
	}
	if token.Nonce != attempt.Get("nonce") || token.Subject == "" {
		return nil, errors.New("the ID token is for another sign-in, or names nobody")
	}
	id, groupsClaim := &identity{Issuer: r.OIDC.Issuer, Subject: token.Subject}, cmp.Or(r.OIDC.GroupsClaim, "groups")
	var claims json.RawMessage
	if err := token.Claims(&claims); err != nil {
		return nil, err
	}
	id.read(claims, groupsClaim)
	if id.Email != "" && len(id.Groups) > 0 || f.provider.UserInfoEndpoint() == "" {
		return id, nil
	}
	// Many providers give the address and the groups only here.
	info, err := f.provider.UserInfo(f.ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return nil, err
	}
	if info.Subject != token.Subject {
		return nil, errors.New("the provider's user info is about somebody else")
	}
	if err := info.Claims(&claims); err != nil {
		return nil, err
	}
	id.read(claims, groupsClaim)
	return id, nil
}

func (s *Server) providerFailed(w http.ResponseWriter, r *request, next string, err error) error {
	log.Print("sign-in through the identity provider failed: ", err)
	return s.render(w, r, http.StatusBadGateway, signInView(r, next, `The identity provider could not be used. The output of "toolgate ui" says why.`))
}
