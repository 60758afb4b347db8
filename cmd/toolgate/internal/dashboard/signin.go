package dashboard

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/store"
)

const (
	signInCookie          = "toolgate-sign-in"
	defaultSignInLifetime = 12 * time.Hour
)

func (s *Settings) signInLifetime() time.Duration {
	return cmp.Or(time.Duration(s.SignInLifetime), defaultSignInLifetime)
}

// cookie returns one that scripts cannot read. Over HTTPS, its prefix keeps sibling domains from setting it.
func (s *Server) cookie(r *request, name string) *http.Cookie {
	secure := strings.HasPrefix(s.publicOrigin(r.Settings), "https:") || strings.EqualFold(r.Header.Get("X-Forwarded-Proto"), "https")
	if secure {
		name = "__Host-" + name
	}
	return &http.Cookie{Name: name, Path: "/", Secure: secure, HttpOnly: true, SameSite: http.SameSiteLaxMode}
}

func (s *Server) readCookie(r *request, name string) string {
	cookie, err := r.Cookie(s.cookie(r, name).Name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie removes the cookie if its lifetime is 0.
func (s *Server) setCookie(w http.ResponseWriter, r *request, name, value string, lifetime time.Duration) {
	cookie := s.cookie(r, name)
	cookie.Value, cookie.MaxAge = value, cmp.Or(int((lifetime+time.Second-1)/time.Second), -1)
	http.SetCookie(w, cookie)
}

type signInPage struct {
	Next     string // the page to go to afterwards
	Problem  string
	Provider string // the identity provider's host, if there is one
}

func signInView(r *request, next, problem string) *view {
	page := &signInPage{Next: next, Problem: problem}
	if r.OIDC != nil {
		issuer, _ := url.Parse(r.OIDC.Issuer) // the config has checked it
		page.Provider = issuer.Hostname()
	}
	return &view{template: "sign-in", Title: "Sign in", Data: page}
}

// pageAskedFor returns where a sign-in should lead, so that a link to a call still opens that call.
func pageAskedFor(r *request) string {
	if r.Method != http.MethodGet {
		return ""
	}
	return ownPage(strings.TrimPrefix(r.URL.RequestURI(), "/"))
}

var pageAddress = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z.]+(\?[!-~]*)?$`) })

// ownPage returns an address that a browser sent, or "" if it might lead away from the dashboard.
func ownPage(address string) string { return pageAddress().FindString(address) }

func (s *Server) signInWithToken(w http.ResponseWriter, r *request) error {
	next := ownPage(r.PostFormValue("next"))
	secret, err := s.config.Store.Users().SignInWithToken(r.Context(), strings.TrimSpace(r.PostFormValue("token")), r.signInLifetime())
	if errors.Is(err, store.ErrNoUser) {
		return s.render(w, r, http.StatusUnauthorized, signInView(r, next, "That token is unknown, expired or revoked."))
	} else if err != nil {
		return err
	}
	s.setCookie(w, r, signInCookie, secret, r.signInLifetime())
	return r.redirect(w, next)
}

func (s *Server) signOut(w http.ResponseWriter, r *request) error {
	if secret := s.readCookie(r, signInCookie); secret != "" {
		if err := s.config.Store.Users().EndSignIn(r.Context(), secret); err != nil {
			return err
		}
	}
	s.setCookie(w, r, signInCookie, "", 0)
	return r.redirect(w, "")
}
