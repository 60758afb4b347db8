package syntax

// A File is one parsed file. Whatever did not parse is left out.
type File struct {
	Imports  []Name // dotted paths
	Enums    []*Enum
	Entities []*Decl
	Context  []*Field
	Fns      []*Decl
	Tasks    []*Decl

	SharedRules []*SharedRule
	Trusted     []Name // TOOL or TOOL.FIELD
}

// A Name is an identifier, or a dotted path, and its place.
type Name struct {
	Pos  Pos
	Text string
}

// An Enum declares a closed set of strings.
type Enum struct {
	Name   Name
	Values []Name
}

// A Decl is an entity, a fn or a task. Inputs are an entity's fields or a fn's parameters.
type Decl struct {
	Name            Name
	Description     string
	Inputs, Outputs []*Field
	Result          *Type // of a fn
	Constraints     []*Constraint
	Steps           []*Stmt
	HasSteps        bool
	Broken          bool // a line did not parse, so names may be missing through no fault of the rest
}

// A Field is a named, typed value. Type is nil for an untyped parameter.
type Field struct {
	Name        Name
	Type        *Type
	Default     *Expr
	Description string
}

// A Type is a type as written.
type Type struct {
	Name     Name
	Args     []*Type
	Optional bool
}

// A Constraint is a condition, a let, a note or "deterministic".
type Constraint struct {
	Pos           Pos
	Label         string
	Let           Name
	Expr          *Expr  // nil for a note and for "deterministic"
	Source        string // of Expr, on one line and without comments
	Message       Name   // the string after else or note
	Skip          bool
	Ask           bool // "else ask"
	Deterministic bool
}

// A StmtKind says which statement a [Stmt] is.
type StmtKind uint8

// The statements. "call ... to get x" is parsed as an assignment.
const (
	Assign StmtKind = iota // Names = Exprs[0]
	Return                 // Exprs
	Fail                   // Names[0] is the message
	If                     // Exprs[i] guards Blocks[i]; a further block is the else
	For                    // Names in Exprs[0]: Blocks[0]
	While                  // Exprs[0]: Blocks[0]
)

// A Stmt is one step.
type Stmt struct {
	Kind   StmtKind
	Pos    Pos
	Names  []Name
	Exprs  []*Expr
	Blocks [][]*Stmt
}

// An ExprKind says which expression an [Expr] is.
type ExprKind uint8

// The expressions.
const (
	Number            ExprKind = iota // Text
	String                            // Text, unquoted
	Keyword                           // Text: true, false or null
	Ident                             // Text
	List                              // Args
	Dict                              // Names[i]: Args[i]
	Comprehension                     // Args[0] is the element; then "for Vars[i] in Args[i]", or "if Args[i]" with no Vars[i]
	DictComprehension                 // the same, with a List of the key and the value as Args[0]
	Unary                             // Text Args[0]
	Binary                            // Args[0] Text Args[1]
	Compare                           // Args[0] Names[0] Args[1] Names[1] Args[2] ...
	Conditional                       // if Args[0] then Args[1] else Args[2]
	Member                            // Args[0].Text
	SafeMember                        // Args[0]?.Text
	Index                             // Args[0][Args[1]]
	With                              // Args[0] with Args[1], a Dict
	Call                              // Text(Names[i]: Args[i]); a positional argument is unnamed
)

// An Expr is an expression. Pos is that of its operator, if it has one.
type Expr struct {
	Kind  ExprKind
	Pos   Pos
	Text  string
	Args  []*Expr
	Names []Name
	Vars  [][]Name
}

// Path returns "a.b.c" for a name followed by members, and "" for anything else.
func (e *Expr) Path() string {
	if e.Kind == Ident {
		return e.Text
	}
	if e.Kind == Member || e.Kind == SafeMember {
		if parent := e.Args[0].Path(); parent != "" {
			return parent + "." + e.Text
		}
	}
	return ""
}

// Start returns the position at which the expression begins.
func (e *Expr) Start() Pos {
	if len(e.Args) > 0 {
		return min(e.Pos, e.Args[0].Start())
	}
	return e.Pos
}
