// Package fragment has the imports and variables that the fragments in the docs take for granted.
package fragment

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	temporalclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/cache"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/claude"
	"github.com/toolgate/toolgate/durable"
	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/mcpserver"
	"github.com/toolgate/toolgate/modellist"
	"github.com/toolgate/toolgate/openai"
	"github.com/toolgate/toolgate/project"
	"github.com/toolgate/toolgate/spend"
	"github.com/toolgate/toolgate/store"
	"github.com/toolgate/toolgate/telemetry"
	"github.com/toolgate/toolgate/toolgatetest"
	"github.com/toolgate/toolgate/toolgatetest/rerun"
	"github.com/toolgate/toolgate/tools/code"
)

var (
	ctx    context.Context
	t      *testing.T
	prompt string
	schema json.RawMessage

	agent      *toolgate.Agent
	model      llm.Model
	newMyModel modellist.Client
	contracts  *ape.Program

	tool, weather, getOrder, refund toolgate.Tool
	tools                           []toolgate.Tool

	s, db  *store.Store
	ledger spend.Ledger

	client   anthropic.Client
	params   anthropic.MessageNewParams
	temporal temporalclient.Client
)
