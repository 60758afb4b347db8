package dashboard

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/report"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
)

// A keyPatch is a JSON merge patch (RFC 7396) of a key's settings. Forms and the API both change keys by one.
type keyPatch map[string]any

// fixedMembers are those of a key that no patch may set.
var fixedMembers = []string{"created", "revoked", "old_secret_expires"}

// applyTo leaves the key as it is if the patch is at fault.
func (p keyPatch) applyTo(key *store.Key, policies []string) error {
	for name := range p {
		if slices.Contains(fixedMembers, name) || name != strings.ToLower(name) {
			return badRequest("A key has no setting named %.100q.", name)
		}
	}
	var settings map[string]any
	encoded, _ := json.Marshal(key) // a key, like a decoded patch, always encodes
	if err := decodeStrictly(bytes.NewReader(encoded), &settings); err != nil {
		return err
	}
	encoded, _ = json.Marshal(merge(settings, p))
	var patched store.Key
	if err := decodeStrictly(bytes.NewReader(encoded), &patched); err != nil {
		return err
	}
	if key.Name != "" && patched.Name != key.Name {
		return badRequest("A key's name cannot be changed.")
	}
	if err := patched.Validate(); err != nil {
		return badRequest("Nothing was changed: %v.", err)
	}
	if patched.Policy != "" && patched.Policy != key.Policy && !slices.Contains(policies, patched.Policy) {
		return badRequest("Nothing was changed: the config has no policy named %.100q.", patched.Policy)
	}
	if !patched.Expires.IsZero() && !patched.Expires.Equal(key.Expires) && patched.Expires.Before(time.Now()) {
		return badRequest("Nothing was changed: the expiry is in the past. To end a key now, revoke it.")
	}
	*key = patched
	return nil
}

func merge(target, patch map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, target)
	for name, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(merged, name)
		case map[string]any:
			inner, _ := merged[name].(map[string]any)
			merged[name] = merge(inner, value)
		default:
			merged[name] = value
		}
	}
	return merged
}

func (s *Server) keysOf(r *request) *store.Keys { return s.config.Store.Keys().By(r.person.Name) }

// changedKey returns a key after a change that gave the secret, if any, and the error.
func (s *Server) changedKey(r *request, name, secret string, err error) (report.Key, error) {
	if err != nil {
		return report.Key{}, err
	}
	key, err := report.FindKey(r.Context(), s.config.Store, name)
	key.Secret = secret
	return key, err
}

func (s *Server) createKey(r *request, patch keyPatch) (report.Key, error) {
	var key store.Key
	if err := patch.applyTo(&key, r.Policies); err != nil {
		return report.Key{}, err
	}
	secret, err := s.keysOf(r).Create(r.Context(), key)
	return s.changedKey(r, key.Name, secret, err)
}

func (s *Server) updateKey(r *request, name string, patch keyPatch) (report.Key, error) {
	var fault error
	err := s.keysOf(r).Update(r.Context(), name, func(key *store.Key) { fault = patch.applyTo(key, r.Policies) })
	if err == nil {
		err = fault
	}
	return s.changedKey(r, name, "", err)
}

func (s *Server) rotateKey(r *request, name string, graceSeconds int64) (report.Key, error) {
	const year = 365 * 24 * 60 * 60
	if graceSeconds < 0 || graceSeconds > year {
		return report.Key{}, badRequest("The grace must be from 0 seconds to a year.")
	}
	secret, err := s.keysOf(r).Rotate(r.Context(), name, time.Duration(graceSeconds)*time.Second)
	return s.changedKey(r, name, secret, err)
}

func (s *Server) revokeKey(r *request, name string) (report.Key, error) {
	return s.changedKey(r, name, "", s.keysOf(r).Revoke(r.Context(), name))
}

type keysPage struct {
	Keys    []keyRow
	Blank   keyRow
	Changed report.Key // with its secret, if it has just been given one
}

// A keyRow is a key with its settings as its form has them.
type keyRow struct {
	report.Key
	Form map[string]string
}

// keyFields returns the text of each field of a key's form.
func keyFields(key *store.Key) map[string]string {
	fields := map[string]string{"models": strings.Join(key.Models, ", "), "policy": key.Policy}
	for name, limit := range map[string]spend.USD{"day": key.Budget.Day, "month": key.Budget.Month, "total": key.Budget.Total} {
		if limit != 0 {
			fields[name] = max(limit, 0).String()
		}
	}
	if key.PerMinute > 0 {
		fields["rpm"] = strconv.Itoa(key.PerMinute)
	}
	if !key.Expires.IsZero() {
		fields["expires"] = key.Expires.UTC().Format(time.DateOnly)
	}
	return fields
}

// patchOfForm has only the fields that the person changed, so that it undoes no change made since the page was drawn.
func patchOfForm(r *request) (keyPatch, error) {
	budget := map[string]any{}
	patch := keyPatch{"name": strings.TrimSpace(r.PostFormValue("name")), "budget": budget}
	for _, field := range []string{"day", "month", "total", "rpm", "models", "policy", "expires"} {
		text := strings.TrimSpace(r.PostFormValue(field))
		if text == r.PostFormValue("was-"+field) {
			continue
		}
		value, err := parseField(field, text)
		if err != nil {
			return nil, badRequest("Nothing was changed: %.100q is not a value for %s.", text, field)
		}
		switch field {
		case "rpm":
			patch["requests_per_minute"] = value
		case "models", "policy", "expires":
			patch[field] = value
		default:
			budget[field] = value
		}
	}
	return patch, nil
}

// parseField returns nil for a field that is empty.
func parseField(field, text string) (any, error) {
	switch {
	case text == "":
		return nil, nil
	case field == "rpm":
		return strconv.Atoi(text)
	case field == "models":
		return strings.Fields(strings.ReplaceAll(text, ",", " ")), nil
	case field == "expires":
		day, err := time.Parse(time.DateOnly, text)
		return day.Add(24*time.Hour - time.Second), err
	}
	return text, nil
}

func (s *Server) keys(r *request) (*view, error) { return s.keysView(r, report.Key{}) }

func (s *Server) keysView(r *request, changed report.Key) (*view, error) {
	keys, err := report.Keys(r.Context(), s.config.Store)
	page := &keysPage{Changed: changed}
	for _, key := range keys {
		page.Keys = append(page.Keys, keyRow{key, keyFields(key.Key)})
	}
	return &view{template: "keys", Title: "Keys", Section: "admin", Data: page}, err
}

// changeKeyByForm shows a new secret in its answer, since it cannot be had again after a redirect.
func (s *Server) changeKeyByForm(w http.ResponseWriter, r *request) error {
	key, err := s.actOnKey(r, r.PostFormValue("action"), r.PostFormValue("name"))
	if err != nil {
		return err
	}
	if key.Secret == "" {
		return r.redirect(w, "keys")
	}
	v, err := s.keysView(r, key)
	if err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, v)
}

func (s *Server) actOnKey(r *request, action, name string) (none report.Key, _ error) {
	switch action {
	case "create", "update":
		patch, err := patchOfForm(r)
		if err != nil {
			return none, err
		}
		if action == "create" {
			return s.createKey(r, patch)
		}
		return s.updateKey(r, name, patch)
	case "rotate":
		if grace, err := strconv.ParseInt(r.PostFormValue("grace"), 10, 64); err == nil {
			return s.rotateKey(r, name, grace)
		}
	case "revoke":
		if r.PostFormValue("sure") != "" {
			return s.revokeKey(r, name)
		}
	}
	return none, errBadForm
}
