package none_test

import (
	"testing"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/provider/none"
	"example.com/ebb/internal/provider/providertest"
)

func TestConformance(t *testing.T) {
	providertest.Run(t, providertest.Config{Type: "none", New: none.New})
}

func TestUnitsAreRefused(t *testing.T) {
	d := none.New().Describe(&model.GroupSpec{Units: []model.UnitSpec{{Name: "web"}}})
	if len(d.Problems) != 1 || d.Problems[0].Key != "units" {
		t.Fatalf("problems: %+v", d.Problems)
	}
}
