# Downloads and installs the tables that -Dvendor_tables names. Each wrap's own meson.build, in
# subprojects/packagefiles, says which of its files are installed.
wraps_of_vendor = {
  'amd': ['perfspect'],
  'arm': ['arm-data', 'arm-telemetry'],
  'intel': ['intel-perfmon'],
}
foreach vendor : get_option('vendor_tables')
  foreach wrap : wraps_of_vendor[vendor]
    folder = meson.project_source_root() / 'subprojects' / wrap
    available = import('fs').is_file(folder / 'meson.build')

    # Where packets are dropped, git would wait for minutes. And after a fetch that fails, meson
    # keeps an empty checkout and never tries again. So ask the server first, briefly.
    if not available and get_option('wrap_mode') != 'nodownload'
      url = import('fs').read(folder + '.wrap').split('url = ')[1].split()[0]
      available = run_command('timeout', '5', 'git', 'ls-remote', url, 'HEAD',
        env: {'GIT_TERMINAL_PROMPT': '0'}, check: false).returncode() == 0
    endif
    if not available or not subproject(wrap, required: false).found()
      warning('The tables of subprojects/@0@.wrap cannot be downloaded, and will not be installed. To try again, remove any subprojects/@0@ and run meson setup --reconfigure.'.format(wrap))
    endif
  endforeach
endforeach
