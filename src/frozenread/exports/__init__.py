"""Files written for other programs: results, case files, tables and training sets."""
