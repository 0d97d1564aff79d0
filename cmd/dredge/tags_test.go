package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTagsAreCreatedExpiredAndDeleted(t *testing.T) {
	s := newSample(t)
	const create, expire = "create_tag" + onOrders, "expire_snapshots" + onOrders + "--retain_min 1 --time_zone UTC "
	s.do(create+"--tag_name nine --snapshot 9 --dry_run").want(t, exitDone, "would create tag nine (snapshot 9)")
	s.do(create+"--tag nine --snapshot_id 9 --time_retained 30d").want(t, exitDone, "Created 1 tag.")
	s.do(create+"--tag_name nine").want(t, exitFailed, "already has a tag")
	for flags, says := range map[string]string{
		"": "--tag_name", "--tag a --tag_name b": "give one", "--tag a --time_retained 0": "never expires", "--tag a --time_retained 1y": "--time_retained", "--tag a --time_zone Mars": "not a time zone",
	} {
		s.do(create+flags).want(t, exitUsage, says)
	}

	const automatic = "--table_conf tag.automatic-creation=process-time "
	s.do(expire+automatic).want(t, exitDone, "for the due tag", "--duties", "trigger_tag_automatic_creation", "Expired 0 snapshots")
	s.do("trigger_tag_automatic_creation"+onOrders+automatic+"--time_zone UTC").want(t, exitDone, "created tag 20", "(snapshot 1)")
	s.do(expire+automatic).want(t, exitDone, "Expired 11 snapshots")

	log := filepath.Join(t.TempDir(), "log.jsonl")
	s.do("expire_tags"+onOrders).want(t, exitDone, "Nothing needed doing.")
	s.do("expire_tags"+onOrders+"--older_than 2999-01-01 --time_zone +08:00 --dry_run").want(t, exitDone, "cutoff 2999-01-01T00:00:00+08:00", "would delete tag nine", "would free")
	s.do("delete_tag"+onOrders+"--tag_name nine --audit_log "+log).want(t, exitDone, "that only the deleted tags needed", "Deleted 1 tag.")
	text, err := os.ReadFile(log)
	succeed(t, err)
	wantFlussText(t, string(text), `tagTimeRetained`, `"action":"deleted"`)
	s.do("delete_tag"+onOrders+"--tag nine").want(t, exitDone, `no tag "nine"`)
	s.do("check"+onOrders).want(t, exitDone)
}
