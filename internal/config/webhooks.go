package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate/internal/webhook"
	"github.com/toolgate/toolgate/store"
)

// A Webhook is an address that is told of events.
type Webhook struct {
	source

	URL    string      `yaml:"url" doc:"Where events are posted, such as the incoming webhook of a chat service."`
	Secret string      `yaml:"secret" doc:"Signs each request, as Standard Webhooks describes: whsec_ and random bytes in base64."`
	Events []EventType `yaml:"events" doc:"The events to send. The default is all."`

	key   []byte
	unset Faults // its missing variables, which only a process that delivers needs
}

func (w *Webhook) decode(d *decoder, n *yaml.Node, _ string) {
	outer := d.unset
	d.unset = &w.unset
	d.section(n, reflect.ValueOf(w).Elem(), "a webhook")
	d.unset = outer
	d.secrets = append(d.secrets, secretsIn("URL", w.URL)...)
	if w.key != nil {
		d.secrets = append(d.secrets, strings.TrimPrefix(strings.TrimSpace(w.Secret), webhook.SecretPrefix))
	}
}

func (w *Webhook) validate() (faults Faults) {
	isStated := func(value string) bool { return value != "" || len(w.unset) == 0 }
	if !w.has("url") {
		faults = append(faults, w.start.faultf("a webhook needs a url"))
	} else if err := webhook.CheckURL(w.URL); err != nil && isStated(w.URL) {
		faults = append(faults, w.at("url").faultf("url: %v", err))
	}
	var err error
	if w.key, err = webhook.ParseSecret(w.Secret); !w.has("secret") {
		faults = append(faults, w.start.faultf("a webhook needs a secret: %v", err))
	} else if err != nil && isStated(w.Secret) {
		faults = append(faults, w.at("secret").faultf("secret: %v", err))
	}
	if w.has("events") && len(w.Events) == 0 {
		faults = append(faults, w.at("events").faultf("events is empty; leave it out to send all"))
	}
	return faults
}

// An EventType names what a webhook is told of.
type EventType store.EventType

func eventTypes() (names []string) {
	for _, eventType := range webhook.EventTypes {
		names = append(names, string(eventType))
	}
	return names
}

// UnmarshalText refuses an event that never happens.
func (e *EventType) UnmarshalText(text []byte) error {
	if !slices.Contains(eventTypes(), string(text)) {
		return fmt.Errorf("%q is not an event; %s", text, choices(string(text), eventTypes()))
	}
	*e = EventType(text)
	return nil
}

// JSONSchema describes the value for editors.
func (EventType) JSONSchema() *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, name := range eventTypes() {
		schema.Enum = append(schema.Enum, name)
	}
	return schema
}

// checkWebhooks refuses an address that is listed twice, since the store queues an event once for each address.
func (c *Config) checkWebhooks() (faults Faults) {
	for i, w := range c.Webhooks {
		if w.URL != "" && slices.ContainsFunc(c.Webhooks[:i], func(earlier Webhook) bool { return earlier.URL == w.URL }) {
			faults = append(faults, w.at("url").faultf("an earlier webhook has this url; list all of its events there"))
		}
	}
	return faults
}

// WebhookEndpoints returns the webhooks whose addresses this process knows. They may lack their keys.
func (c *Config) WebhookEndpoints() (endpoints []webhook.Endpoint) {
	for _, w := range c.Webhooks {
		endpoint := webhook.Endpoint{URL: w.URL, Key: w.key, Lister: cmp.Or(string(c.Project), filepath.Base(IDFile(c.path)))}
		for _, eventType := range webhook.EventTypes {
			if len(w.Events) == 0 || slices.Contains(w.Events, EventType(eventType)) {
				endpoint.Events = append(endpoint.Events, eventType)
			}
		}
		if w.URL != "" {
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints
}

// CheckWebhookVariables lists the variables that this process lacks to deliver webhooks.
func (c *Config) CheckWebhookVariables() error {
	var faults Faults
	for _, w := range c.Webhooks {
		faults = append(faults, w.unset...)
	}
	if len(faults) > 0 {
		return c.report(faults)
	}
	return nil
}

// WebhookConfig returns the settings of a process that delivers webhooks.
func (c *Config) WebhookConfig() (webhook.Config, error) {
	if err := c.CheckWebhookVariables(); err != nil || len(c.Webhooks) == 0 {
		return webhook.Config{}, err
	}
	project, err := c.projectOfEvents()
	return webhook.Config{Endpoints: c.WebhookEndpoints(), Project: project, Policy: c.Policy(), Dashboard: c.UI.URL}, err
}

// projectOfEvents returns the id that keeps this config's events from the webhooks of other configs, and
// theirs from its own. Configs in one folder share a store without anyone having asked for it, so they
// always have one. With TOOLGATE_STORE only a stated id counts: a derived one can differ between two
// deployments of one project, which would then lose each other's events.
func (c *Config) projectOfEvents() (string, error) {
	if c.IsBlank() || StoreLocation(c.path) != DefaultStore(c.path) {
		return string(c.Project), nil
	}
	project, err := c.EnsureProject()
	if errors.Is(err, ErrIDNotSaved) {
		return project.ID, nil
	}
	return project.ID, err
}
