package dashboard_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/testkit/storetest"
	"github.com/toolgate/toolgate/internal/testkit/testenv"
	"github.com/toolgate/toolgate/store"
)

// A client sends requests as one person, and follows no redirect.
type client struct {
	t      *testing.T
	url    string
	header http.Header
}

// do sends a body that starts with a brace as JSON, and any other as a form.
func (c client) do(method, path, body string) (status int, answer string) {
	c.t.Helper()
	req, _ := http.NewRequest(method, c.url+path, strings.NewReader(body))
	for name, values := range c.header {
		req.Header[name] = values
	}
	if !strings.HasPrefix(body, "{") {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return sendWith(c.t, http.DefaultTransport.RoundTrip, req)
}

// root is the dashboard's address once people sign in.
func (s *shop) root() string { return s.url[:strings.LastIndex(s.url[:len(s.url)-1], "/")+1] }

func (s *shop) newUser(name string, role store.Role) (token string) {
	return must(s.db.Users().Create(s.Context(), store.User{Name: name, Role: role}))(s)
}

func (s *shop) bearer(token string) client {
	return client{s.T, s.root(), http.Header{"Authorization": {"Bearer " + token}}}
}

// signIn returns the cookie of a sign-in with a token, and where it leads.
func (s *shop) signIn(token, next string) (_ client, location string) {
	s.Helper()
	req, _ := http.NewRequest("POST", s.root()+"sign-in", strings.NewReader(url.Values{"token": {token}, "next": {next}}.Encode()))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	res := must(http.DefaultTransport.RoundTrip(req))(s)
	res.Body.Close()
	if cookies := res.Cookies(); len(cookies) != 1 || !cookies[0].HttpOnly || cookies[0].SameSite != http.SameSiteLaxMode {
		s.Fatalf("%s with the cookies %v", res.Status, cookies)
	}
	cookie := res.Cookies()[0]
	return client{s.T, s.root(), http.Header{"Cookie": {cookie.Name + "=" + cookie.Value}}}, res.Header.Get("Location")
}

func (b browser) signIn(token string) {
	b.T.Helper()
	b.Do(chromedp.SendKeys(chromedp.CSS("[name=token]"), token+kb.Enter))
	b.Sees("Sign out")
}

// leastRoles states, apart from the code, who may use each path.
var leastRoles = map[store.Role]string{
	"": "GET /static/{file}, GET /healthz, POST /sign-in, GET /oidc, GET /oidc-callback, POST /sign-out",
	store.Viewer: "/, GET /{$}, GET /spend, GET /runs, GET /runs.csv, GET /run, GET /run.jsonl, GET /approvals, GET /call, GET /api/v1/openapi.json, " +
		"GET /api/v1/me, GET /api/v1/runs, GET /api/v1/runs/{run}, GET /api/v1/approvals, GET /api/v1/spend",
	store.Approver: "GET /input, POST /decide, POST /resume, POST /api/v1/runs/{run}/resume, POST /api/v1/runs/{run}/calls/{call}/decision",
}

func leastRole(pattern string) store.Role {
	for role, patterns := range leastRoles {
		if strings.Contains(", "+patterns+",", ", "+pattern+",") {
			return role
		}
	}
	return store.Admin
}

func TestEachRoleIsHeldToItsPaths(t *testing.T) {
	inBrowser(t, func(s *shop, b browser) {
		s.run("r", "Refund", refund(5))
		tokens := map[store.Role]string{}
		for _, role := range store.Roles() {
			tokens[role] = s.newUser(string(role), role)
		}
		for _, role := range append([]store.Role{""}, store.Roles()...) {
			b.clearCookies()
			b.open(s.root() + "approvals")
			if role != "" {
				b.signIn(tokens[role])
				b.Until(fmt.Sprintf(`!!document.querySelector("[value=approve]") == %v && !!document.querySelector("[href=keys]") == %v`,
					role != store.Viewer, role == store.Admin))
			}
			for _, pattern := range dashboard.Patterns() {
				want := map[bool]int{true: http.StatusUnauthorized, false: http.StatusForbidden}[role == ""]
				if leastRole(pattern) == "" {
					continue
				} else if role.Includes(leastRole(pattern)) {
					want = 0
				}
				method, path, _ := strings.Cut(pattern, "/")
				method = cmp.Or(strings.TrimSpace(method), "PUT")
				path = regexp.MustCompile(`\{\w+\}`).ReplaceAllString(strings.TrimSuffix(path, "{$}"), "x")
				byToken, _ := s.bearer(tokens[role]).do(method, path, "")
				for _, status := range []int{byToken, b.status(method, "/"+path)} {
					if refused := status == 401 || status == 403; refused && status != want || !refused && want != 0 || status >= 500 {
						s.Errorf("%s as %q: got %d", pattern, role, status)
					}
				}
			}
		}
	})
}

func TestTheFirstUserClosesTheSecretAddress(t *testing.T) {
	s := newShop(t)
	get(t, s.url+"api/v1/runs")
	token := s.newUser("ann", store.Viewer)
	if status, body := (client{t: t, url: s.url}).do("GET", "", ""); status != http.StatusUnauthorized || !strings.Contains(body, s.root()) {
		t.Errorf("%d: %s", status, body)
	}
	key := must(s.db.Keys().Create(t.Context(), store.Key{Name: "shop"}))(t)
	for secret, want := range map[string]int{token: 200, key: 401, "": 401} {
		if status, _ := s.bearer(secret).do("GET", "api/v1/runs", ""); status != want {
			t.Errorf("got %d, want %d", status, want)
		}
	}
	if _, err := s.db.Keys().Find(t.Context(), token); !errors.Is(err, store.ErrNoKey) {
		t.Errorf("a person's token as a key: %v", err)
	}
}

func TestOffLoopbackPeopleSignInOverTLS(t *testing.T) {
	if !testenv.Isolate(t) { // so that no other machine can reach it
		return
	}
	db := storetest.Open(t, storetest.SQLite(t))
	token := must(db.Users().Create(t.Context(), store.User{Name: "ann", Role: store.Viewer}))(t)
	certified := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer certified.Close()
	server := must(dashboard.Listen(t.Context(), "0.0.0.0:0", dashboard.Config{Store: db, Settings: fixed(dashboard.Settings{}), TLS: certified.TLS}))(t)
	go server.Serve(t.Context())
	address, browser := must(url.Parse(server.URL))(t), certified.Client()
	address.Host, browser.Jar = "127.0.0.1:"+address.Port(), must(cookiejar.New(nil))(t)
	res := must(browser.PostForm(address.String()+"sign-in", url.Values{"token": {token}}))(t)
	res.Body.Close()
	if cookie := res.Request.Response.Cookies()[0]; res.StatusCode != http.StatusOK || !cookie.Secure || !strings.HasPrefix(cookie.Name, "__Host-") {
		t.Errorf("%s with the cookie %v", res.Status, cookie)
	}
}

func TestSignInsEnd(t *testing.T) {
	eachShop(t, func(s *shop) {
		ctx, users := s.Context(), s.db.Users()
		expire := func(user *store.User) { user.Expires = time.Now() }
		for name, c := range map[string]struct {
			end        func(name string, signedIn client) error
			tokenLasts bool
		}{
			"revoked": {func(name string, _ client) error { return users.Revoke(ctx, name) }, false},
			"restored": {func(name string, _ client) error {
				return errors.Join(users.Revoke(ctx, name), users.Restore(ctx, name))
			}, false},
			"expired":   {func(name string, _ client) error { return users.Update(ctx, name, expire) }, false},
			"rotated":   {func(name string, _ client) error { _, err := users.Rotate(ctx, name, func(*store.User) {}); return err }, false},
			"sent away": {func(name string, _ client) error { return users.SignOut(ctx, name) }, true},
			"left":      {func(_ string, signedIn client) error { signedIn.do("POST", "sign-out", ""); return nil }, true},
		} {
			token := s.newUser(name, store.Viewer)
			signedIn, _ := s.signIn(token, "")
			before, _ := signedIn.do("GET", "runs", "")
			err := c.end(name, signedIn)
			after, _ := signedIn.do("GET", "runs", "")
			byToken, _ := s.bearer(token).do("GET", "runs", "")
			if err != nil || before != 200 || after != 401 || (byToken == 200) != c.tokenLasts {
				s.Errorf("%s: %d, then %d, and %d by token: %v", name, before, after, byToken, err)
			}
		}
		s.settings.Store(&dashboard.Settings{UI: config.UI{SignInLifetime: config.Duration(100 * time.Millisecond)}})
		signedIn, _ := s.signIn(s.newUser("brief", store.Viewer), "")
		eventually(s.T, func() bool { status, _ := signedIn.do("GET", "runs", ""); return status == 401 })
	})
}

func TestASignInLeadsOnlyToOurPages(t *testing.T) {
	s := newShop(t)
	token := s.newUser("ann", store.Viewer)
	for next, want := range map[string]string{"run?id=a%2Fb": "/run?id=a%2Fb", "/shop.example": "/", `\shop.example`: "/", "http://shop.example": "/", "runs\n": "/"} {
		if _, location := s.signIn(token, next); location != want {
			t.Errorf("%q led to %q", next, location)
		}
	}
}

func TestOtherSitesCanOnlyLink(t *testing.T) {
	s := newShop(t)
	s.run("r", "Refund", refund(5))
	form := s.forms("r", "approve")[0].Encode()
	signedIn, _ := s.signIn(s.newUser("ann", store.Approver), "")
	for _, c := range []struct {
		method, path, origin, site, mode string
		want                             int
	}{
		{"POST", "decide", "http://shop.example", "", "", 403}, {"POST", "decide", "null", "", "", 403}, {"POST", "decide", "", "same-site", "navigate", 403},
		{"POST", "sign-in", "http://shop.example", "", "", 403}, {"GET", "api/v1/runs", "", "cross-site", "no-cors", 403},
		{"GET", "run?id=r", "", "cross-site", "navigate", 200},
	} {
		header := http.Header{"Cookie": signedIn.header["Cookie"], "Origin": {c.origin}, "Sec-Fetch-Site": {c.site}, "Sec-Fetch-Mode": {c.mode}}
		if status, _ := (client{t, s.root(), header}).do(c.method, c.path, form); status != c.want {
			t.Errorf("%+v: got %d", c, status)
		}
	}
	if len(s.waiting("r")) != 1 {
		t.Error("the call was decided")
	}
}

func TestAnAdminManagesKeysInABrowser(t *testing.T) {
	inBrowser(t, func(s *shop, b browser) {
		admin := s.newUser("ann", store.Admin)
		b.open(s.root() + "keys")
		b.signIn(admin)
		works := func(secret string) bool {
			_, err := s.db.Keys().Find(s.Context(), secret)
			return err == nil
		}
		b.Do(chromedp.SendKeys(chromedp.CSS("#new-key [name=day]"), "5"), chromedp.SendKeys(chromedp.CSS("#new-key [name=name]"), "shop"+kb.Enter))
		b.Sees("$5.00 left")
		first := evaluate[string](b, `document.querySelector("#secret").innerText`)

		// A change made elsewhere since the page was drawn outlasts the form.
		s.bearer(admin).do("PATCH", "api/v1/keys/shop", `{"budget":{"day":"2"}}`)
		b.Press("#key-shop summary")
		b.Do(chromedp.SendKeys(chromedp.CSS("#key-shop [name=total]"), "3"+kb.Enter))
		b.Sees("$2.00 left")
		b.Press("#key-shop summary")
		b.Press("[value=rotate]")
		b.Sees("The new secret")
		second := evaluate[string](b, `document.querySelector("#secret").innerText`)
		b.Do(chromedp.Reload())
		if works(first) || !works(second) {
			s.Errorf("after a rotation and a reload, the old secret works: %v, and the new one: %v", works(first), works(second))
		}
		b.Press("#key-shop summary")
		b.Do(chromedp.Click(chromedp.CSS("[name=sure]")))
		b.Press("[value=revoke]")
		b.Sees("revoked")

		_, body := s.bearer(admin).do("GET", "api/v1/changes", "")
		if got := gjson.Get(body, `changes.#(by=="ann")#.action`).Raw; works(second) || got != `["key.revoke","key.rotate","key.update","key.update","key.create","user.sign-in"]` {
			s.Error(body)
		}
		b.open(s.root() + "changes")
		b.Sees(`"total":"3.00"`)
		wantNone(s.T, body, first, second, admin)
	})
}
