package value

// A Type is a static type. Enums and entities are the same type only if they are the same pointer.
type Type struct {
	Kind   Kind
	Name   string   // of an enum or an entity
	Elem   *Type    // of a List, a Dict or an Optional
	Names  []string // an enum's values, or the names of Fields
	Fields []*Field
	index  map[string]int

	Required int // how many of Fields are

	// Literal marks a Float, String or Dict that is made of literals, and so may yet become
	// a Decimal; an enum, Date or DateTime; or an entity.
	Literal bool
	// Constrained marks an entity that has constraints.
	Constrained bool
	// Merged marks the inputs of several tools seen as one, whose fields are found by name.
	Merged bool
}

// A Field is a member of an entity, or an input or output of a task.
type Field struct {
	Name, Description string
	Type              *Type
	Required          bool
	Default           Value
	HasDefault        bool
	Keywords          []Keyword // what constraints add to its schema
}

// The types that no program declares.
var (
	BooleanType   = &Type{Kind: Boolean}
	IntegerType   = &Type{Kind: Integer}
	FloatType     = &Type{Kind: Float}
	DecimalType   = &Type{Kind: Decimal}
	StringType    = &Type{Kind: String}
	DateType      = &Type{Kind: Date}
	DateTimeType  = &Type{Kind: DateTime}
	AnyType       = &Type{Kind: Any}
	AnyList       = &Type{Kind: List, Elem: AnyType}
	AnyDict       = &Type{Kind: Dict, Elem: AnyType}
	NeverType     = &Type{Kind: Never}
	InvalidType   = &Type{Kind: Invalid}
	NullType      = &Type{Kind: Optional, Elem: NeverType}
	FloatLiteral  = &Type{Kind: Float, Literal: true}
	StringLiteral = &Type{Kind: String, Literal: true}
)

// ListOf returns List<elem>.
func ListOf(elem *Type) *Type { return &Type{Kind: List, Elem: elem} }

// DictOf returns Dict<elem>.
func DictOf(elem *Type) *Type { return &Type{Kind: Dict, Elem: elem} }

// OrNull returns t?.
func (t *Type) OrNull() *Type {
	if t.Kind == Optional || t.Kind == Any || t.Kind == Invalid {
		return t
	}
	return &Type{Kind: Optional, Elem: t}
}

// NotNull returns t without its question mark.
func (t *Type) NotNull() *Type {
	if t.Kind == Optional {
		return t.Elem
	}
	return t
}

// AddName adds a value to an enum. It reports false if the enum already has it.
func (t *Type) AddName(name string) bool {
	if t.index == nil {
		t.index = map[string]int{}
	}
	if _, taken := t.index[name]; taken {
		return false
	}
	t.index[name] = len(t.Names)
	t.Names = append(t.Names, name)
	return true
}

// AddField adds a field to an entity. It reports false if the name is taken.
func (t *Type) AddField(f *Field) bool {
	if !t.AddName(f.Name) {
		return false
	}
	if t.Fields = append(t.Fields, f); f.Required {
		t.Required++
	}
	return true
}

// Index returns the place of an entity's field or an enum's value.
func (t *Type) Index(name string) (int, bool) {
	i, ok := t.index[name]
	return i, ok
}

// Same reports whether t and u are one type, whether or not they are literal.
func (t *Type) Same(u *Type) bool {
	switch {
	case t == u:
		return true
	case t.Kind != u.Kind || t.Kind == Enum || t.Kind == Entity:
		return false
	}
	return t.Elem == nil || t.Elem.Same(u.Elem)
}

func (t *Type) String() string {
	switch {
	case t.Kind == Enum || t.Kind == Entity:
		return t.Name
	case t.Kind == Optional && t.Elem.Kind == Never:
		return "null"
	case t.Kind == Optional:
		return t.Elem.String() + "?"
	case t.Elem != nil && t.Elem.Kind != Never:
		return t.Kind.String() + "<" + t.Elem.String() + ">"
	}
	return t.Kind.String()
}
