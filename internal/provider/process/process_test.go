package process_test

import (
	"testing"

	"example.com/ebb/internal/provider/process"
	"example.com/ebb/internal/provider/providertest"
)

func TestConformance(t *testing.T) {
	providertest.Run(t, providertest.Config{
		Type: "process", New: process.New, Volumes: providertest.Folders(providertest.AtPath),
		Units: providertest.Sleepers(),
	})
}
