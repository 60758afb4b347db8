// Package openapi makes a tool of each operation of an OpenAPI 3.0 or 3.1 description.
//
//	tools, err := openapi.Load("shop.yaml", openapi.Options{
//		Headers: map[string]string{"Authorization": "Bearer " + token},
//		Include: []string{"getOrder", "refund*"},
//	})
//
// The requests are made by package httptool, whose rules for failures and retries apply.
//
// Each path, query and header parameter is an argument. So is each field of a body that is a plain
// object, which lets a contract name it. Any other body is the one argument "body". Security schemes
// are not read, so authenticate with the Headers or Query of [Options]. Convert Swagger 2.0 first.
//
// # For maintainers
//
// The package reads only what a request needs: node.go indexes the description as it is visited,
// files.go follows references, schema.go copies schemas, and operation.go, parameter.go and body.go
// turn an operation into an input schema and a function that encodes a call.
package openapi

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/tools/internal/web"
)

// Options say where the operations are served, and which of them to use.
type Options struct {
	// BaseURL replaces every server that the description names, with its path.
	BaseURL string
	// Headers and Query are sent with every request, as they are. A parameter that they set is
	// not offered to the model.
	Headers, Query map[string]string
	// Include and Exclude choose operations by their operationId or their tool's name, in which *
	// matches any text. An empty Include means all. A pattern that matches nothing is an error.
	Include, Exclude []string
	// Secrets are masked in results and errors.
	Secrets []string

	// These are as in httptool.Request.
	IdempotencyHeader string
	MaxResponse       int64
	Transport         *http.Transport

	// OnSkip is told of each operation that is left out because it cannot be expressed. If it is
	// nil, that is logged with log/slog. An operation that Include spells out is an error instead.
	OnSkip func(error)
}

// Load reads a description in JSON or YAML. Its references may lead to files in its own folder and
// below, and never to a URL.
//
// A tool is named by its operationId, with _ for each character that the API refuses. If that is
// missing or not unique, the name is made of the method and the path. GET and HEAD are reads, and
// all other methods are writes.
func Load(path string, options Options) ([]toolgate.Tool, error) {
	tools, err := load(path, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tools, nil
}

func load(path string, options Options) ([]toolgate.Tool, error) {
	if options.BaseURL != "" && web.CheckURL(options.BaseURL) != nil {
		return nil, errors.New("the base URL must be valid, and start with http:// or https:// and a host")
	}
	if options.OnSkip == nil {
		options.OnSkip = func(why error) { slog.Warn("toolgate: " + why.Error()) }
	}
	files, root, err := openFiles(path)
	if err != nil {
		return nil, err
	}
	defer files.close()
	d, err := newDescription(files, root, options)
	if err != nil {
		return nil, err
	}
	return d.tools()
}

// A description is one that is being loaded.
type description struct {
	*files
	root    *node
	schemas *schemaCopier
	options Options
}

func newDescription(files *files, root *node, options Options) (*description, error) {
	version := root.get("openapi").text()
	switch {
	case root.get("swagger") != nil:
		return nil, errors.New("it is a Swagger 2.0 description; convert it to OpenAPI 3 first")
	case version == "":
		return nil, errors.New(`it is not an OpenAPI description: it has no "openapi" key with a version`)
	case !strings.HasPrefix(version+".", "3.0.") && !strings.HasPrefix(version+".", "3.1."):
		return nil, fmt.Errorf("it is of OpenAPI %.20s; versions 3.0 and 3.1 can be read", version)
	}
	return &description{files: files, root: root, options: options, schemas: newSchemaCopier(files, strings.HasPrefix(version, "3.0"))}, nil
}

func (d *description) tools() ([]toolgate.Tool, error) {
	operations := d.operations()
	uses := nameOperations(operations)
	var names []string
	for _, op := range operations {
		names = append(names, op.id, op.name)
	}
	filter := toolname.Filter{Include: d.options.Include, Exclude: d.options.Exclude}
	errs := []error{filter.Check("operations", names)}
	var tools []toolgate.Tool
	for _, op := range operations {
		if !filter.Allows(op.id, op.name) {
			continue
		}
		address, err := d.serverOf(op)
		if err != nil {
			return nil, err
		}
		tool, err := d.tool(op, address)
		if uses[op.name] > 1 {
			err = errors.New("another operation has the same name; give each an operationId of its own")
		}
		switch {
		case err == nil:
			tools = append(tools, tool)
		case errors.Is(err, errOptions):
			return nil, err
		case slices.ContainsFunc([]string{op.id, op.name}, filter.Demands):
			errs = append(errs, fmt.Errorf("operation %s: %w", op, err))
		default:
			d.options.OnSkip(fmt.Errorf("operation %s is left out: %w", op, err))
		}
	}
	err := errors.Join(errs...)
	if err == nil && len(tools) == 0 {
		err = errors.New("it has no operation that can be used")
	}
	return tools, err
}
