package wire

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A layout is the shape of a value on the wire, in one version of one request.
type layout struct {
	kind kind
	// size is the width of a fixed value, or the memory of one element of an
	// array or an optional.
	size int
	// parts is a struct's untagged fields, or the one element.
	parts []*layout
	// knownTags is set on a struct with tagged fields that kmsg decodes.
	knownTags bool
}

type kind uint8

const (
	fixedKind kind = iota
	stringKind
	bytesKind
	arrayKind
	optionalKind
	structKind
)

// layouts memoises layoutOf: [2]int16{key, version} to *layout.
var layouts sync.Map

// layoutOf returns the layout of a request version that kmsg knows.
//
// kmsg publishes no schemas, and a copy of them would drift. But its structs
// list their fields in wire order, and its encoder shows the rest: change one
// field, and the bytes tell whether this version has it and whether it is a tag.
func layoutOf(key, version int16) *layout {
	id := [2]int16{key, version}
	if l, ok := layouts.Load(id); ok {
		return l.(*layout)
	}
	req := kmsg.RequestForKey(key)
	req.SetVersion(version)
	l := probe{req}.layout(reflect.ValueOf(req).Elem())
	layouts.Store(id, l)
	return l
}

// A probe learns layouts by changing parts of a request and encoding it.
type probe struct{ req kmsg.Request }

// layout describes v, a part of the request that has been through vary.
func (p probe) layout(v reflect.Value) *layout {
	t := v.Type()
	switch {
	case t == reflect.TypeFor[string](), t == reflect.TypeFor[*string]():
		return &layout{kind: stringKind}
	case t == reflect.TypeFor[[]byte]():
		return &layout{kind: bytesKind}
	case t.Kind() == reflect.Slice:
		return &layout{kind: arrayKind, size: int(t.Elem().Size()), parts: []*layout{p.layout(v.Index(0))}}
	case t.Kind() == reflect.Pointer:
		return &layout{kind: optionalKind, size: int(t.Elem().Size()), parts: []*layout{p.layout(v.Elem())}}
	case t.Kind() == reflect.Struct:
		return p.structLayout(v)
	}
	return &layout{kind: fixedKind, size: int(t.Size())}
}

func (p probe) structLayout(v reflect.Value) *layout {
	reset := func() {
		version := p.req.GetVersion()
		v.SetZero()
		v.Addr().Interface().(interface{ Default() }).Default()
		p.req.SetVersion(version)
	}
	defer reset()

	// Two unknown tags encode as this marker, count first, unless a known tag
	// comes between the count and them.
	marker := []byte{2, 126, 0, 127, 0}
	l := &layout{kind: structKind}
	for info, field := range v.Fields() {
		if info.Name == "UnknownTags" || info.Name == "Version" && v.Addr().Interface() == p.req {
			continue
		}
		reset()
		if unknown := v.FieldByName("UnknownTags"); unknown.IsValid() {
			tags := unknown.Addr().Interface().(*kmsg.Tags)
			tags.Set(126, nil)
			tags.Set(127, nil)
		}
		before := p.req.AppendTo(nil)
		vary(field)
		after := p.req.AppendTo(nil)
		switch {
		case bytes.Equal(before, after): // not in this version
		case bytes.Count(after, marker) < bytes.Count(before, marker):
			l.knownTags = true
		default:
			l.parts = append(l.parts, p.layout(field))
		}
	}
	return l
}

// vary gives v a value other than its default, with one element in each array.
func vary(v reflect.Value) {
	const odd = 0x55
	switch t := v.Type(); {
	case t == reflect.TypeFor[kmsg.Tags]():
	case t.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			vary(field)
		}
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		vary(v.Elem())
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
		vary(v.Index(0))
	case t.Kind() == reflect.Array:
		vary(v.Index(0))
	case t.Kind() == reflect.String:
		v.SetString("varied")
	case t.Kind() == reflect.Bool:
		v.SetBool(!v.Bool())
	case v.CanInt():
		v.SetInt(odd)
	case v.CanUint():
		v.SetUint(odd)
	case v.CanFloat():
		v.SetFloat(odd)
	}
}
