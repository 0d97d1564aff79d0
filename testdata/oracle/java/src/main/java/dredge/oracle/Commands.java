package dredge.oracle;

import java.util.HashMap;
import java.util.Map;

/** Every command, by the name that Go calls it. */
final class Commands {
    private static final Map<String, Class<? extends Command>> BY_NAME = new HashMap<>();

    static {
        BY_NAME.put("alter", Alter.class);
        BY_NAME.put("analyze", Analyze.class);
        BY_NAME.put("auditIndexes", AuditIndexes.class);
        BY_NAME.put("callRest", Rest.Call.class);
        BY_NAME.put("clean", Clean.class);
        BY_NAME.put("commitHeld", Held.Commit.class);
        BY_NAME.put("compact", Compact.class);
        BY_NAME.put("compactBuckets", CompactBuckets.class);
        BY_NAME.put("compareCompactions", CompareCompactions.class);
        BY_NAME.put("countPlanned", Sorting.CountPlanned.class);
        BY_NAME.put("countUnsorted", Sorting.CountUnsorted.class);
        BY_NAME.put("pickClusters", Sorting.PickClusters.class);
        BY_NAME.put("create", Create.class);
        BY_NAME.put("createBranch", Versions.CreateBranch.class);
        BY_NAME.put("createTag", Versions.CreateTag.class);
        BY_NAME.put("deleteBranch", Versions.DeleteBranch.class);
        BY_NAME.put("deleteRows", DeleteRows.class);
        BY_NAME.put("deleteTag", Versions.DeleteTag.class);
        BY_NAME.put("describe", Describe.class);
        BY_NAME.put("drawFilters", DrawFilters.class);
        BY_NAME.put("dropPartitions", DropPartitions.class);
        BY_NAME.put("dump", Dump.class);
        BY_NAME.put("duties", Procedures.Duties.class);
        BY_NAME.put("expire", Versions.Expire.class);
        BY_NAME.put("fastForward", Versions.FastForward.class);
        BY_NAME.put("planRound", PlanRound.class);
        BY_NAME.put("holdLock", Jdbc.HoldLock.class);
        BY_NAME.put("followCompaction", FollowCompaction.class);
        BY_NAME.put("read", Read.class);
        BY_NAME.put("readAll", ReadAll.class);
        BY_NAME.put("readExactly", ReadExactly.class);
        BY_NAME.put("readFiltered", ReadFiltered.class);
        BY_NAME.put("readStream", ReadStream.class);
        BY_NAME.put("rollback", Versions.Rollback.class);
        BY_NAME.put("setClock", Clock.Set.class);
        BY_NAME.put("updateRows", UpdateRows.class);
        BY_NAME.put("write", Write.class);
        BY_NAME.put("writeChanges", WriteChanges.class);

        BY_NAME.put("clear_consumers", Procedures.ClearConsumers.class);
        BY_NAME.put("compact_manifest", Procedures.CompactManifest.class);
        BY_NAME.put("create_tag", Procedures.CreateTag.class);
        BY_NAME.put("delete_tag", Procedures.DeleteTag.class);
        BY_NAME.put("drop_partition", Procedures.DropPartition.class);
        BY_NAME.put("expire_changelogs", Procedures.ExpireChangelogs.class);
        BY_NAME.put("expire_partitions", Procedures.ExpirePartitions.class);
        BY_NAME.put("expire_tags", Procedures.ExpireTags.class);
        BY_NAME.put("remove_unexisting_files", Procedures.RemoveUnexistingFiles.class);
        BY_NAME.put("reset_consumer", Procedures.ResetConsumer.class);
        BY_NAME.put("rollback_to", Procedures.RollbackTo.class);
        BY_NAME.put("trigger_tag_automatic_creation", Procedures.TriggerTagAutomaticCreation.class);
    }

    private Commands() {}

    static Class<? extends Command> named(String name) {
        Class<? extends Command> type = BY_NAME.get(name);
        if (type == null) {
            throw new IllegalArgumentException("no command is named " + name);
        }
        return type;
    }
}
