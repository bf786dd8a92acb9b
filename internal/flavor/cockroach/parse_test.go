package cockroach

import (
	"strings"
	"testing"
)

const status14 = `id,address,sql_address,build,started_at,updated_at,locality,attrs,is_available,is_live,gossiped_replicas,is_decommissioning,membership,is_draining
1,a:26257,a:26257,v25.3.0,2025-01-01 00:00:00,2025-01-01 00:00:00,"region=x,zone=y",[],true,true,40,false,active,false
2,NULL,NULL,NULL,NULL,2025-01-01 00:00:00,NULL,NULL,false,false,NULL,true,decommissioned,true
`

func TestStatusIsReadByColumnName(t *testing.T) {
	entries, err := parseStatus(status14)
	if err != nil || len(entries) != 2 {
		t.Fatal(entries, err)
	}
	if *entries[0] != (entry{id: "1", address: "a:26257", membership: active, build: "v25.3.0", live: true}) || *entries[1] != (entry{id: "2", membership: decommissioned, draining: true}) {
		t.Errorf("got %+v and %+v", *entries[0], *entries[1])
	}
	for _, bad := range []string{"", status14[:len(status14)-20], strings.Replace(status14, "active", "gone", 1), strings.Replace(status14, "\n1,", "\n1 OR 1,", 1)} {
		if entries, err := parseStatus(bad); err == nil {
			t.Errorf("%q gave %v", bad, entries)
		}
	}
}

func TestProseMayFollowATable(t *testing.T) {
	if left, err := parseReplicas("id,is_live,replicas\n4,true,7\n\nNo more data reported on target nodes.\n", "4"); left != 7 || err != nil {
		t.Error(left, err)
	}
	for _, bad := range []string{"id,replicas\n5,0\n", "id,replicas\n4,NULL\n", "id,replicas\n4,-1\n", "No more data\n"} {
		if left, err := parseReplicas(bad, "4"); err == nil {
			t.Errorf("%q gave %d", bad, left)
		}
	}
}

const metrics = `# HELP ranges_unavailable Ranges without a quorum
ranges_unavailable{store="1"} 0
ranges_underreplicated{store="1",note="a } b"} 2
ranges_underreplicated{store="2"} 1e+01 1700000000
ranges_underreplicated_total 99
sys_uptime 30
`

func TestGaugesAreSummedOverStores(t *testing.T) {
	if g, err := parseGauges(metrics); g != (gauges{underReplicated: 12, uptime: 30}) || err != nil {
		t.Error(g, err)
	}
	for _, bad := range []string{"", strings.Replace(metrics, "sys_uptime", "uptime", 1), strings.Replace(metrics, "} 0", "} NaN", 1)} {
		if g, err := parseGauges(bad); err == nil {
			t.Errorf("%q gave %+v", bad, g)
		}
	}
}

func FuzzStatus(f *testing.F) {
	f.Add(status14)
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := parseStatus(text)
		for _, e := range entries {
			// An ID goes into a query and an argument list.
			if e.id == "" || strings.Trim(e.id, "0123456789") != "" {
				t.Errorf("the ID %q was admitted", e.id)
			}
		}
	})
}

func FuzzReplicas(f *testing.F) {
	f.Add("id,replicas\n4,7\n\nNo more data.\n")
	f.Fuzz(func(t *testing.T, text string) {
		if left, err := parseReplicas(text, "4"); err == nil && (left < 0 || !strings.Contains(text, "replicas")) {
			t.Errorf("got %d", left)
		}
	})
}

func FuzzFactor(f *testing.F) {
	f.Add("target,raw_config_sql\nRANGE default,\"num_replicas = 3,\n\"\nRANGE meta,num_replicas = 5\n")
	f.Fuzz(func(t *testing.T, text string) {
		if zone, factor, err := parseFactor(text); err == nil && (factor < 1 || systemZone.MatchString(zone)) {
			t.Errorf("got %d of %q", factor, zone)
		}
	})
}

func FuzzGauges(f *testing.F) {
	f.Add(metrics)
	f.Fuzz(func(t *testing.T, text string) {
		if g, err := parseGauges(text); err == nil && (!(g.underReplicated >= 0) || !strings.Contains(text, "ranges_underreplicated")) {
			t.Errorf("got %+v", g)
		}
	})
}
