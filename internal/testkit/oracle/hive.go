package oracle

// Hive2Jar returns the program that runs Hive Metastore 2.3, and Paimon's Hive catalog.
func Hive2Jar() (string, error) { return buildProject("hive2", "hive2") }

// Hive4Jar returns the program that runs Hive Metastore 4.0.
func Hive4Jar() (string, error) { return buildProject("hive4", "hive4") }
