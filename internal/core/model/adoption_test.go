package model

import (
	"reflect"
	"testing"
)

func FuzzManifest(f *testing.F) {
	f.Add((&Instance{Name: "kv-1", Number: 1, Ports: map[string]int{"client": 1}, Volumes: map[string]Attachment{"data": {"a", "/a b"}}}).Manifest())
	f.Fuzz(func(t *testing.T, word string) {
		m, err := ParseManifest(word)
		if err != nil || len(m.Ports) == 0 || len(m.Volumes) == 0 {
			return
		}
		in := Instance{Name: m.Name, Number: m.Number, Machine: m.Machine, Ports: m.Ports, Volumes: m.Volumes, Handle: m.Handle}
		if again, err := ParseManifest(in.Manifest()); err != nil || !reflect.DeepEqual(again, m) {
			t.Errorf("%+v comes back as %+v, %v", m, again, err)
		}
	})
}
