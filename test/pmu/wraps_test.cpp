// The option that installs the vendors' tables, tried on local repositories in their place.

#include <gmock/gmock.h>

#include <libprof/pmu.hpp>

#include "libprof/config.hpp"
#include "test/support/process.hpp"

namespace libprof::test {
namespace {

using testing::HasSubstr;

/// A project of only that part of the build, which needs no compiler.
class TableWraps : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE(!find_program("git").empty() && !find_program("meson").empty(), "needs git and meson");
    folder.write("project/meson.build", "project('p')\nsubdir('vendor_tables')\n");
    const Outcome copied = shell(R"(cp -r "$SOURCE"/libprof/pmu/vendor_tables project
        cp "$SOURCE"/meson_options.txt project
        mkdir project/subprojects
        cp -r "$SOURCE"/subprojects/{*.wrap,packagefiles} project/subprojects)");
    ASSERT_EQ(copied.status, 0) << copied;
  }

  /// git looks for every https address under hosts/, and may use no network.
  Outcome shell(const std::string& commands) const {
    return run({"bash", "-ec", commands},
               {.folder = folder.path(),
                .environment = {"SOURCE=" + source_path(""), "GIT_ALLOW_PROTOCOL=file",
                                "GIT_CONFIG_COUNT=1",
                                "GIT_CONFIG_KEY_0=url.file://" + folder / "hosts/" + ".insteadOf",
                                "GIT_CONFIG_VALUE_0=https://"}});
  }

  Outcome install(const std::string& options) const {
    return shell("rm -rf build; meson setup build project --prefix \"$PWD/prefix\" " + options +
                 "; meson install -C build");
  }

  /// Commits what is in hosts/ADDRESS, pins the wrap to that, and then moves the branch on.
  void publish(const std::string& wrap, const std::string& address) const {
    const Outcome outcome =
        shell("wrap=$PWD/project/subprojects/" + wrap + ".wrap; cd hosts/" + address + R"sh(
        commit() { git add -A; git -c user.name=a -c user.email=a@b commit -qm m; }
        echo terms >LICENSE; git init -q; commit
        sed -Ei "s/^revision = [0-9a-f]{40}$/revision = $(git rev-parse HEAD)/" "$wrap"
        git rm -qr .; commit)sh");
    ASSERT_EQ(outcome.status, 0) << outcome;
  }

  size_t installed_for(const std::string& cpu_id) const {
    const std::vector<std::string> path = {folder / "prefix/share/libprof/events"};
    return PmuCatalog::from_descriptions({}, {cpu_id, path}).table_files().size();
  }

  ScratchFolder folder;
};

TEST_F(TableWraps, InstallThePinnedCommitsAndAreLeftOutOffline) {
  REQUIRE(LIBPROF_HAVE_EVENT_TABLES, "built without nlohmann-json");
  const std::string all = "-Dvendor_tables=intel,arm,amd";
  const Outcome offline = install(all);
  EXPECT_EQ(offline.status, 0) << offline;
  EXPECT_THAT(offline.out, HasSubstr("intel-perfmon.wrap cannot be downloaded"));

  const std::string intel = "github.com/intel/perfmon.git";
  const std::string arm = "github.com/ARM-software/data.git";
  const std::string telemetry = "gitlab.arm.com/telemetry-solution/telemetry-solution.git";
  const std::string amd = "github.com/intel/PerfSpect.git";
  const std::string legacy = "hosts/" + amd + "/cmd/metrics/resources/legacy/";
  folder.write("hosts/" + intel + "/mapfile.csv",
               "Family-model,Version,Filename,EventType\nMade-6-1,V1,/A/events/a.json,core\n"
               "Made-6-2,V1,/A/events/a.json,core\nMade-6-2,V1,/A/events/gone.json,uncore\n");
  folder.write("hosts/" + intel + "/A/events/a.json", "[]");
  folder.write("hosts/" + arm + "/pmu/n2.json", R"({"cpuid":"0x41d49","events":[]})");
  folder.write("hosts/" + telemetry + "/data/pmu/cpu/neoverse/n2.json",
               R"({"product_configuration":{"implementer":"0x41","part_num":"0xd49"}})");
  folder.write(legacy + "events/x86_64/AuthenticAMD/genoa.txt", "");
  folder.write(legacy + "metrics/x86_64/AuthenticAMD/genoa.json", "[]");
  publish("intel-perfmon", intel);
  publish("arm-data", arm);
  publish("arm-telemetry", telemetry);
  publish("perfspect", amd);

  const Outcome by_default = install("");
  EXPECT_EQ(by_default.status, 0) << by_default;
  EXPECT_FALSE(exists(folder / "project/subprojects/intel-perfmon"));

  const Outcome online = install(all);
  ASSERT_EQ(online.status, 0) << online;
  EXPECT_EQ(installed_for("Made-6-2-0"), 1) << online;
  EXPECT_EQ(installed_for("0x00000000410fd490"), 2);
  EXPECT_EQ(installed_for("AuthenticAMD-25-11-1"), 2);
  EXPECT_EQ(contents_of(folder / "prefix/share/libprof/events/perfspect/LICENSE"), "terms\n");
}

}  // namespace
}  // namespace libprof::test
