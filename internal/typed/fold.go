package typed

// Fold turns the deepest structs of the Struct t into JSON text, so that t adds at most room leaves to the columns.
// It also lists the paths of those structs. What the columns already have is never folded. No field is left out,
// so the result still exceeds room if t has too many fields at the top.
//
// Structs are unfolded level by level, and in the order of their fields, each if there is room for all its fields.
func (t *Type) Fold(columns *Type, room int) (folded *Type, paths []string) {
	if t.Leaves() <= room {
		return t, nil
	}
	return (&folder{room: room, freedByUnfolding: 1}).fold(t, columns)
}

// foldToMaxFields is like Fold for a new table, but counts structs as well as leaves. Deep ones with few leaves are costly too.
func (t *Type) foldToMaxFields() (folded *Type, paths []string) {
	return (&folder{room: MaxFields}).fold(t, &Type{Kind: Struct})
}

type folder struct {
	room int
	// freedByUnfolding is 1 if only leaves count: a folded struct is a leaf, and an unfolded one is not.
	freedByUnfolding int
	// levels has, by depth, the structs that the columns lack.
	levels [MaxDepth + 1][]nestedStruct
	folded map[*Type]bool
}

func (f *folder) fold(t, columns *Type) (folded *Type, paths []string) {
	f.folded = map[*Type]bool{}
	f.addFields(nestedStruct{t: t}, columns)
	// Unfolding a struct appends to the next level.
	for depth := 0; depth < len(f.levels); depth++ {
		for _, p := range f.levels[depth] {
			if more := len(p.t.Fields) - f.freedByUnfolding; more <= max(f.room, 0) {
				f.room += f.freedByUnfolding
				f.addFields(p, &Type{Kind: Struct})
			} else {
				f.folded[p.t] = true
				paths = append(paths, p.path)
			}
		}
	}
	if len(paths) == 0 {
		return t, nil
	}
	return f.rebuild(t), paths
}

// nestedStruct is a struct, and where it lies in a record. Lists add no step to the path.
type nestedStruct struct {
	t     *Type
	path  string
	depth int
}

// addFields takes one from room for each field that the column lacks, and notes the structs among those.
func (f *folder) addFields(parent nestedStruct, column *Type) {
	existing := column.fieldsByName()
	for _, field := range parent.t.Fields {
		target, exists := existing[field.Name]
		if !exists {
			f.room--
		}
		p := nestedStruct{field.Type.Innermost(), below(parent.path, field.Name), parent.depth + 1}
		switch {
		case p.t.Kind != Struct:
		case !exists:
			f.levels[p.depth] = append(f.levels[p.depth], p)
		case target.Type.Innermost().Kind == Struct:
			f.addFields(p, target.Type.Innermost())
		}
	}
}

func (f *folder) rebuild(t *Type) *Type {
	switch {
	case f.folded[t]:
		return &Type{Kind: JSON}
	case t.Kind == List:
		list := *t
		list.Element = f.rebuild(t.Element)
		return &list
	case t.Kind != Struct:
		return t
	}
	fields := make([]Field, len(t.Fields))
	for i, field := range t.Fields {
		field.Type = f.rebuild(field.Type)
		fields[i] = field
	}
	return NewStruct(fields)
}

// Innermost looks through lists.
func (t *Type) Innermost() *Type {
	for t.Kind == List {
		t = t.Element
	}
	return t
}
