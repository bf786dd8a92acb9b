package scripted

import (
	"reflect"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
)

const listing = `instance 0a1b web-1 9f2c41d0 e30
name main
unit running 42
name helper
unit stopped 0 exit status 3
said end
said instance ffff
instance 2c3d 
end
`

func TestParseListing(t *testing.T) {
	found, err := parseListing(listing)
	if err != nil || len(found) != 2 {
		t.Fatal(found, err)
	}
	want := model.Listed{ID: "0a1b", Name: "web-1", Revision: "9f2c41d0", Manifest: "e30", Units: []model.UnitState{
		{Name: "main", State: model.Running, PID: 42}, {Name: "helper", State: model.Off, Exit: "exit status 3"},
	}}
	if !reflect.DeepEqual(found[0].Listed, want) || found[0].logs["helper"] != "end\ninstance ffff" || found[1].ID != "2c3d" {
		t.Errorf("got %+v and %+v", found[0], found[1])
	}
}

// Any part of a listing would make the instances in the rest look lost.
func TestAListingThatIsCutShortIsAnError(t *testing.T) {
	for n := range len(listing) {
		if _, err := parseListing(listing[:n]); err == nil {
			t.Errorf("%q passed for a whole listing", listing[:n])
		}
	}
}

func FuzzListing(f *testing.F) {
	f.Add(listing)
	f.Add("end\n")
	f.Add("unit running 1\nend\n")
	f.Fuzz(func(t *testing.T, text string) {
		found, err := parseListing(text)
		if want := strings.Count("\n"+text, "\ninstance "); err == nil && len(found) != want {
			t.Errorf("%d of %d instances were read", len(found), want)
		}
	})
}
