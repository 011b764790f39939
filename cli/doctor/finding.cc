#include "cli/doctor/finding.h"

#include <algorithm>
#include <array>

#include "common/base/format.h"
#include "common/base/log.h"
#include "common/text/json.h"

namespace farheap::doctor {
namespace {

struct Style {
  std::string_view name;
  std::string_view colour;
};

const Style& StyleOf(Severity severity) {
  static constexpr std::array<Style, 4> kStyles = {
      {{"ok", "\x1b[32m"}, {"note", "\x1b[36m"}, {"warning", "\x1b[33m"}, {"error", "\x1b[1;31m"}}};
  return kStyles.at(static_cast<size_t>(severity));
}

size_t CountOf(std::span<const Finding> findings, Severity severity) {
  return std::ranges::count(findings, severity, &Finding::severity);
}

std::string Plural(size_t count, const std::string& noun) {
  return Format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

bool AnyBlocker(std::span<const Finding> findings) { return CountOf(findings, Severity::kBlocker) > 0; }

std::string FindingsText(std::span<const Finding> findings, bool colour) {
  constexpr size_t kNameWidth = 9;
  std::string text;
  for (const Finding& finding : findings) {
    const Style& style = StyleOf(finding.severity);
    text += colour ? Format("{}{}\x1b[0m", style.colour, style.name) : std::string(style.name);
    text += Format("{:{}}{}: {}\n", "", kNameWidth - style.name.size(), finding.check,
                   Printable(finding.message));
    if (!finding.fix.empty()) text += Format("{:{}}fix: {}\n", "", kNameWidth, Printable(finding.fix));
  }
  return text;
}

std::string Verdict(std::span<const Finding> findings) {
  const std::string counts = Format("{}, {}", Plural(CountOf(findings, Severity::kBlocker), "error"),
                                    Plural(CountOf(findings, Severity::kWarning), "warning"));
  return counts + (AnyBlocker(findings) ? ": not ready for jobs.\n" : ": ready for jobs.\n");
}

std::string FindingsJson(std::span<const Finding> findings) {
  Json list = Json::Array();
  for (const Finding& finding : findings) {
    list.Push(Json::Object()
                  .Set("check", finding.check)
                  .Set("status", StyleOf(finding.severity).name)
                  .Set("message", finding.message)
                  .Set("fix", finding.fix));
  }
  return Json::Object().Set("ok", !AnyBlocker(findings)).Set("findings", list).text() + "\n";
}

}  // namespace farheap::doctor
