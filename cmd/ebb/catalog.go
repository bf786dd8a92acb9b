package main

import (
	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/flavor/cockroach"
	"example.com/ebb/internal/flavor/controllers"
	"example.com/ebb/internal/flavor/etcd"
	"example.com/ebb/internal/flavor/folder"
	"example.com/ebb/internal/flavor/opensearch"
	"example.com/ebb/internal/flavor/postgres"
	"example.com/ebb/internal/flavor/swarm"
	"example.com/ebb/internal/flavor/valkey"
	"example.com/ebb/internal/provider/docker"
	"example.com/ebb/internal/provider/exec"
	"example.com/ebb/internal/provider/infrakit"
	"example.com/ebb/internal/provider/inventory"
	"example.com/ebb/internal/provider/kubernetes"
	"example.com/ebb/internal/provider/none"
	"example.com/ebb/internal/provider/process"
	"example.com/ebb/internal/provider/systemd"
	"example.com/ebb/internal/provider/tofu"
)

// catalog lists the adapters of this binary.
func catalog() adapter.Catalog {
	return adapter.Catalog{
		Providers: map[string]func() adapter.ProviderSettings{
			"docker":     docker.New,
			"exec":       exec.New,
			"infrakit":   infrakit.New,
			"inventory":  inventory.New,
			"kubernetes": kubernetes.New,
			"none":       none.New,
			"process":    process.New,
			"systemd":    systemd.New,
			"tofu":       tofu.New,
		},
		Flavors: map[string]func() adapter.FlavorSettings{
			adapter.ControllersFlavor: controllers.New,
			model.FolderType:          folder.New,

			"cockroach":  cockroach.New,
			"etcd":       etcd.New,
			"opensearch": opensearch.New,
			"postgres":   postgres.New,
			"swarm":      swarm.New,
			"valkey":     valkey.New,
		},
	}
}
