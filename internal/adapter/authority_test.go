package adapter

import (
	"context"
	"testing"
)

type wantsAuthority struct {
	FlavorSettings
	authority Authority
}

func (s *wantsAuthority) SetAuthority(authority Authority) { s.authority = authority }

func TestOnlyTheControllersFlavorGetsTheAuthority(t *testing.T) {
	fresh := func() FlavorSettings { return &wantsAuthority{} }
	original := Catalog{Flavors: map[string]func() FlavorSettings{ControllersFlavor: fresh, "other": fresh}}
	given := original.WithAuthority(func(context.Context) ([]byte, error) { return []byte("key"), nil })
	has := func(c Catalog, flavor string) bool { return c.Flavors[flavor]().(*wantsAuthority).authority != nil }
	if !has(given, ControllersFlavor) {
		t.Error("the controllers flavor did not get the authority")
	}
	if has(given, "other") {
		t.Error("another flavor got the authority")
	}
	if has(original, ControllersFlavor) {
		t.Error("the original catalog was changed")
	}
}
